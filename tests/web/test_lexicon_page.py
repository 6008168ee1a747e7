"""Searching the lexicon in the console, watching an entry and adding it."""

import json
import re
from functools import partial

import pytest
from PIL import Image

from chromium import expect, save_screenshots
from edge_islr.core.config import Config
from edge_islr.feedback.erasure import erase_recordings
from edge_islr.lexicon.store import Lexicon
from edge_islr.model.model_file import read_model
from edge_islr.model.signers import can_identify_all_signers
from edge_islr.teaching.errors import RequestRefused
from edge_islr.teaching.senses import search_senses, teach_sense
from edge_islr.teaching.transaction import apply_change
from lexicon_files import serve_directory, write_lexicon
from stored_events import teach_initial_model
from web_client import fetch_url, start_web_daemon

pytestmark = pytest.mark.slow


def get_button(page, name):
    return page.locator("#lexicon, #question").get_by_role("button", name=name, exact=True)


def search_word(page, word):
    page.locator("[name=word]").fill(word)
    page.keyboard.press("Enter")


def test_a_sense_is_watched_added_and_undone_in_both_languages(page, write_realtime_config, tmp_path):
    lexicon = write_lexicon(tmp_path / "lexicon")
    (lexicon / "entry 5.glb").write_bytes(b"damaged")  # BANCO_(PAGAR)
    model_path = teach_initial_model(tmp_path, ["olá", "sim"])
    web = {"console": True, "teach": "recordings", "lexicon": "lexicon"}
    settings = {"model": model_path, "wait_for_subscriber": True}
    with start_web_daemon(write_realtime_config, [None] * 400, settings, **web) as (_, url):
        for path, body in (("senses?word=sim", None), ("sense?gloss=SIM", None), ("sense", b"{}")):
            assert fetch_url(f"{url}/console/{path}", body, Authorization="", Origin=url).status == 401
        assert fetch_url(f"{url}/console/sense?gloss=SIM&slow=very").status == 400
        assert json.load(fetch_url(f"{url}/console/senses?word="))["code"] == "text_empty"
        animation = Image.open(fetch_url(f"{url}/console/sense?gloss=SIM&slow=true"))
        assert animation.n_frames > 20

        page.goto(url)
        search_word(page, "Banco")
        expect(page.locator("#senses button")).to_have_text(["BANCO", "BANCO&SENTAR", "BANCO_(PAGAR)"])
        expect(page.locator("[name=sense_label]")).to_have_value("banco")
        page.locator("[name=sense_label]").fill("SIM")
        get_button(page, "BANCO_(PAGAR)").click()
        expect(page.locator("#sense-player")).to_contain_text("cannot be used")
        expect(page.locator("#add-sense")).to_be_disabled()
        get_button(page, "BANCO&SENTAR").click()
        with page.expect_request(re.compile("SENTAR&slow=true")):
            get_button(page, "Slow motion").click()
        expect(page.locator("#sense-player img")).to_be_visible()
        assert page.locator("#sense-player img").bounding_box()["width"] >= 600
        save_screenshots(page, "lexicon-en", "#lexicon")
        get_button(page, "Add this sign").click()
        expect(page.locator("#question-text")).to_have_text("There is a sign named “sim” already.")
        get_button(page, "Cancel").click()

        page.locator("#language").click()
        page.locator("[name=sense_label]").fill("<b>assento</b>")
        get_button(page, "Adicionar este sinal").click()
        expect(page.locator("#notice")).to_contain_text("Aprendido: <b>assento</b>.")
        info = read_model(model_path).info
        assert info.all_labels[-1] == "<b>assento</b>" and info.sources[0].licence == "CC0-1.0"
        page.locator("#taught button", has_text="assento").click()
        expect(page.locator("#recordings li").first).to_contain_text("Dicionário")
        page.locator("#undo").click()
        expect(page.locator("#notice")).to_contain_text("desfeita")
        info = read_model(model_path).info
        assert info.all_labels == ("olá", "sim") and not info.sources
        search_word(page, "obrigado")
        expect(page.locator("#lexicon-status")).to_have_text("O dicionário não tem “obrigado”.")

        page.goto(f"{url}/?kiosk")
        expect(page.locator("#screen")).to_be_visible()
        expect(page.locator("#lexicon")).to_be_hidden()


def test_a_url_is_read_only_from_the_cache_and_a_known_label_needs_join(tmp_path, isolated_cache):
    model_path = teach_initial_model(tmp_path, ["olá", "sim"])
    with serve_directory(write_lexicon(tmp_path / "lexicon")) as server:
        web = {"console": True, "teach": tmp_path / "recordings", "lexicon": server.url}
        config = Config(model=model_path, web=web)

        def add_sense(gloss, join):
            return apply_change(config, partial(teach_sense, gloss=gloss, label="SIM", join=join), list)

        with pytest.raises(RequestRefused) as refusal:
            search_senses(config, "por favor")
        assert refusal.value.values == {
            "command": f"edge-islr lexicon fetch 'por favor' --lexicon {server.url}"
        }
        assert not server.requested_paths
        lexicon = Lexicon(server.url, allow_download=True)
        lexicon.load_animation(lexicon.manifest.get_entry("SIM"))
        server.requested_paths.clear()
        assert search_senses(config, "sim")["entries"] == [{"gloss": "SIM", "is_sense": True}]
        assert add_sense("SIM", True)["added"] == {"sim": 3}
        for gloss, join, cause in (
            ("SIM", False, "name_known"),
            ("SIM", True, "nothing_new"),
            ("NÃO", True, "lexicon_not_cached"),
            ("../SIM", True, "sense_unusable"),
        ):
            with pytest.raises(RequestRefused) as refusal:
                add_sense(gloss, join)
            assert refusal.value.cause == cause
        assert not server.requested_paths
    before = read_model(model_path).info
    assert can_identify_all_signers(before.signer_ids)
    erase_recordings(config, list, signers=["first"])
    after = read_model(model_path).info
    assert len(after.taught["sim"].takes) == 3 and after.motions["sim"] == before.motions["sim"]
