"""Reading a lexicon from a directory, and from a local HTTP server through the cache."""

import os

import pytest

from edge_islr.lexicon import store
from edge_islr.lexicon.animation import MAX_ANIMATION_BYTES
from edge_islr.lexicon.store import Lexicon, NotCachedError
from edge_islr.utils.errors import BadInput, Failure
from lexicon_files import serve_directory, write_lexicon

SIM_PATH = "/entry%200.glb"


def load_word(location, gloss="SIM", *, allow_download=True):
    lexicon = Lexicon(str(location), allow_download=allow_download)
    return lexicon.load_animation(lexicon.manifest.get_entry(gloss))


def make_handler(status, body=b"", **headers):
    def send_response(handler):
        handler.send_response(status)
        for name, value in headers.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(body)

    return send_response


def expire_manifest(cache_directory):
    (path,) = cache_directory.rglob("manifest.json")
    os.utime(path, (0, 0))


def test_only_requested_files_are_downloaded_and_only_once(server, lexicon_directory):
    assert load_word(server.url).keys() == load_word(lexicon_directory).keys()
    load_word(f"{server.url}manifest.json")
    assert server.requested_paths == ["/manifest.json", SIM_PATH]


def test_without_allow_download_only_the_cache_is_read(server):
    with pytest.raises(NotCachedError, match="lexicon fetch"):
        Lexicon(server.url)
    load_word(server.url)
    assert load_word(server.url, allow_download=False)
    with pytest.raises(NotCachedError):
        load_word(server.url, "NÃO", allow_download=False)
    assert len(server.requested_paths) == 2


def test_corrupt_cache_file_is_downloaded_again(server, isolated_cache):
    load_word(server.url)
    next(isolated_cache.rglob("*.glb")).write_bytes(b"glTF")
    assert load_word(server.url)
    assert server.requested_paths.count(SIM_PATH) == 2


def test_expired_manifest_is_refreshed_or_else_kept(server, lexicon_directory, isolated_cache, caplog):
    load_word(server.url)
    write_lexicon(lexicon_directory, sourceCommit="def456")
    assert "abc123" in Lexicon(server.url, allow_download=True).name
    expire_manifest(isolated_cache)
    load_word(server.url)
    assert server.requested_paths.count(SIM_PATH) == 2
    expire_manifest(isolated_cache)
    server.handlers["/manifest.json"] = make_handler(503)
    assert "def456" in Lexicon(server.url, allow_download=True).name
    assert "cached manifest is used" in caplog.text


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (make_handler(404), "HTTP status 404"),
        (make_handler(200, b"<html>Sign in to this network</html>"), "not a binary glTF"),
        (make_handler(200, b"glTF", Content_Length=1000), "not a valid lexicon file"),
        (make_handler(200, Content_Length=1 << 40), "too large"),
        (make_handler(200, bytes(MAX_ANIMATION_BYTES + 1)), "too large"),
    ],
)
def test_bad_response_is_rejected_and_not_cached(server, isolated_cache, handler, expected):
    server.handlers[SIM_PATH] = handler
    with pytest.raises(BadInput, match=expected):
        load_word(server.url)
    assert not list(isolated_cache.rglob("*.glb"))


def test_download_has_a_total_timeout(server, monkeypatch):
    monkeypatch.setattr(store, "DOWNLOAD_TIMEOUT_S", -1)
    with pytest.raises(Failure, match=r"took more than.*local copy"):
        load_word(server.url)


def test_redirect_is_followed_only_within_the_origin(server, lexicon_directory):
    with serve_directory(lexicon_directory) as other_server:
        server.handlers[SIM_PATH] = make_handler(302, Location=f"{other_server.url}entry%200.glb")
        with pytest.raises(BadInput, match="another origin"):
            load_word(server.url)
        assert other_server.requested_paths == []
    server.handlers[SIM_PATH] = make_handler(302, Location="/entry%201.glb")
    assert load_word(server.url)


def test_url_with_a_password_is_rejected_without_printing_it(server):
    for url in (server.url.replace("//", "//ana:secret@"), server.url.replace("http", "ftp")):
        with pytest.raises(BadInput, match="must be http or https") as error:
            Lexicon(url)
        assert "secret" not in str(error.value)


@pytest.mark.parametrize("content", ["[]", "{", '{"format": "other"}', "[" * 100_000], ids=range(4))
def test_invalid_manifest_is_rejected(tmp_path, content):
    with pytest.raises(BadInput, match="is not a lexicon"):
        Lexicon(str(tmp_path))
    (tmp_path / "manifest.json").write_text(content)
    with pytest.raises(BadInput, match="not a valid lexicon file"):
        Lexicon(str(tmp_path))
