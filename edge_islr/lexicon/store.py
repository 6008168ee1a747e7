"""Reads a lexicon's files from a directory, or from a URL through the cache."""

import hashlib
import http.client
import logging
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from edge_islr.lexicon.animation import MAX_ANIMATION_BYTES, Animation, parse_animation
from edge_islr.lexicon.manifest import MAX_MANIFEST_BYTES, Entry, Manifest
from edge_islr.utils.errors import BadInput, Failure, summarize_error
from edge_islr.utils.files import get_cache_directory, require_file, write_atomically

PUBLISHED_URL = "https://lucas-arantes.github.io/autolibras-sinais/BR/"
MANIFEST_NAME = "manifest.json"
MAX_MANIFEST_AGE_S = 30 * 86_400  # An older cached manifest is downloaded again, if the server is reachable.
SOCKET_TIMEOUT_S = 20
DOWNLOAD_TIMEOUT_S = 600  # for one file
CHUNK_BYTES = 1 << 16

_Parsed = TypeVar("_Parsed")

log = logging.getLogger(__name__)


class NotCachedError(BadInput):
    """A file of a lexicon at a URL is not in the cache, and downloads are not allowed."""


class Lexicon:
    def __init__(self, location: str | None = None, *, allow_download: bool = False) -> None:
        """`location` is a directory or a URL, and PUBLISHED_URL for None.

        Without `allow_download`, no connection is made, and a URL's files come only from the cache.
        """
        location = PUBLISHED_URL if location is None else location
        self._allow_download = allow_download
        self._url = _normalize_url(location) if "://" in location else None
        if self._url:
            self._directory = get_cache_directory() / "lexicons" / _hash_bytes(self._url.encode())
            self._refresh_manifest()
        else:
            path = Path(location).expanduser()
            self._directory = path.parent if path.name == MANIFEST_NAME else path
            if not (self._directory / MANIFEST_NAME).exists():
                raise BadInput(
                    f"{location} is not a lexicon. Name a directory that has a {MANIFEST_NAME}, or its URL."
                )
        self.manifest, self._revision = self._load_file(
            MANIFEST_NAME, self._directory / MANIFEST_NAME, MAX_MANIFEST_BYTES, _parse_manifest
        )

    @property
    def name(self) -> str:
        """The source of the animations and its revision, for attribution. It holds no local path."""
        source = self.manifest.source or self._url or "unnamed lexicon"
        commit = self.manifest.source_commit
        origin = f"{source} at {commit}" if commit else source
        return f"VLibras ({origin})" if "vlibras" in source.lower() else origin

    def load_animation(self, entry: Entry) -> Animation:
        # A new build of the lexicon reuses the file names, so the cache is keyed by the manifest too.
        cache_name = f"{self._revision}/{_hash_bytes(entry.file.encode())}.glb"
        path = self._directory / (cache_name if self._url else entry.file)
        return self._load_file(entry.file, path, MAX_ANIMATION_BYTES, parse_animation)

    def _refresh_manifest(self) -> None:
        path = self._directory / MANIFEST_NAME
        if self._allow_download and path.exists() and time.time() - path.stat().st_mtime > MAX_MANIFEST_AGE_S:
            try:
                self._download_file(MANIFEST_NAME, path, MAX_MANIFEST_BYTES, _parse_manifest)
            except Failure as error:
                log.warning("%s The cached manifest is used.", error)

    def _load_file(self, name: str, path: Path, max_bytes: int, parse: Callable[[bytes], _Parsed]) -> _Parsed:
        try:
            require_file(path, max_bytes)
            return _parse_content(path.read_bytes(), parse, path)
        except BadInput:
            if not self._url:
                raise
        if not self._allow_download:
            raise NotCachedError(
                f"{self._url}{name} is not in the cache. Run `edge-islr lexicon fetch WORD` first."
            )
        return self._download_file(name, path, max_bytes, parse)

    def _download_file(
        self, name: str, path: Path, max_bytes: int, parse: Callable[[bytes], _Parsed]
    ) -> _Parsed:
        """Only a file that parses enters the cache."""
        url = f"{self._url}{urllib.parse.quote(name)}"
        content = _download_content(url, max_bytes)
        parsed = _parse_content(content, parse, url)
        write_atomically(path, content)
        return parsed


class _SameOriginRedirectHandler(urllib.request.HTTPRedirectHandler):
    """A lexicon's server must not direct requests to another host, such as one on the local network."""

    def redirect_request(self, *arguments: Any) -> urllib.request.Request | None:
        request, response, *_, new_url = arguments
        if urllib.parse.urlsplit(new_url)[:2] != urllib.parse.urlsplit(request.full_url)[:2]:
            response.close()
            raise BadInput(
                f"{request.full_url} redirects to another origin, {new_url[:200]!r}. "
                "If you trust it, give its directory as --lexicon."
            )
        return super().redirect_request(*arguments)


def _download_content(url: str, max_bytes: int) -> bytes:
    deadline = time.monotonic() + DOWNLOAD_TIMEOUT_S
    content = bytearray()
    try:
        with (
            urllib.request.build_opener(_SameOriginRedirectHandler).open(
                url, None, SOCKET_TIMEOUT_S
            ) as reply,
            tqdm(desc="downloading", total=reply.length, unit="B", unit_scale=True, delay=1) as progress,
        ):
            while len(content) + (reply.length or 0) <= max_bytes:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the download took more than {DOWNLOAD_TIMEOUT_S} s")
                if not (chunk := reply.read1(CHUNK_BYTES)):
                    return bytes(content)
                content += chunk
                progress.update(len(chunk))
    except urllib.error.HTTPError as error:
        error.close()
        error_type = BadInput if error.code == http.HTTPStatus.NOT_FOUND else Failure
        raise error_type(f"{url} gave HTTP status {error.code}. Check --lexicon, or try later.") from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        raise Failure(
            f"Cannot download {url}: {cause}. Check the network, or give a local copy as --lexicon."
        ) from error
    raise BadInput(f"{url} is too large: the limit is {max_bytes:,} bytes. Check --lexicon.")


def _normalize_url(location: str) -> str:
    """Return the URL of the lexicon's directory. The message omits `location`, which may hold a password."""
    try:
        parts = urllib.parse.urlsplit(location)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or parts.query or parts.fragment:
        raise BadInput("A lexicon's URL must be http or https, with a host and no user, query or fragment.")
    path = urllib.parse.quote(parts.path.removesuffix(MANIFEST_NAME).rstrip("/"), safe="/%")
    return f"{parts.scheme}://{parts.netloc}{path}/"


def _parse_manifest(content: bytes) -> tuple[Manifest, str]:
    return Manifest(content), _hash_bytes(content)


def _parse_content(content: bytes, parse: Callable[[bytes], _Parsed], location: object) -> _Parsed:
    try:
        return parse(content)
    except ValueError as error:
        raise BadInput(
            f"{location} is not a valid lexicon file ({summarize_error(error)}). Check --lexicon."
        ) from error


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
