"""The review page, in real Chromium and in both languages."""

import re
import threading

import pytest

from chromium import expect, save_screenshots
from edge_islr.api import Subscriber
from edge_islr.core.config import FeedbackConfig
from edge_islr.feedback.store import FeedbackStore
from edge_islr.model.model_file import read_model
from edge_islr.web.operator_token import load_token
from helpers import read_endpoint, read_next_message
from stored_events import store_events, teach_initial_model
from web_client import start_web_daemon

pytestmark = pytest.mark.slow

MARKUP_LABEL = "<b>Otorrinolaringologista</b>"


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def discard_output(daemon):
    """Drain stdout, because the daemon blocks when the pipe is full."""
    threading.Thread(target=daemon.stdout.read, daemon=True).start()


def get_row_cells(page, table, name):
    return page.locator(f"{table} tr:visible", has=page.get_by_text(name, exact=True)).first.locator("td")


def test_selected_events_are_tried_taught_and_rolled_back_in_both_languages(
    page, portuguese_page, write_realtime_config, tmp_path
):
    model_path = teach_initial_model(tmp_path, ["olá", "sim"])
    feedback = FeedbackConfig(folder=tmp_path / "field")
    event_ids = store_events(
        feedback,
        [
            *[("olá", "olá", 1), ("sim", "sim", 1), (None, "sim", 1), ("sim", "olá", 2)],
            *[("maçã", None, 2), ("maçã", None, 3), ("maçã", "sim", 4)],
        ],
    )
    store = FeedbackStore(feedback)
    store.update_labels(event_ids[3:4], MARKUP_LABEL, ())
    settings = {"model": model_path, "feedback": {"folder": feedback.folder}, "wait_for_subscriber": True}
    with start_web_daemon(write_realtime_config, ["maçã", *[None] * 150], settings, console=True) as (
        daemon,
        url,
    ):
        page.context.clear_cookies()
        page.goto(f"{url}/review")
        expect(page.locator("#error")).to_contain_text("Open the link")
        page.goto(f"{url}/?token={load_token()}")
        expect(page).to_have_url(f"{url}/")
        page.locator("#review").click()
        expect(page.locator("#label-counts tbody button")).to_have_text(["maçã", "sim", MARKUP_LABEL, "olá"])
        expect(get_row_cells(page, "#label-counts", "sim")).to_have_text(["1", "2", "0"])
        expect(get_row_cells(page, "#label-counts", "maçã")).to_have_text(["0", "0", "3"])
        expect(page.locator("#events img").last).to_have_js_property("naturalWidth", 320)
        save_screenshots(page, "review-en")
        page.get_by_role("checkbox", name="maçã ✗ Taken for “sim”").check()
        save_screenshots(page, "review-events-en", "#stored")
        get_button(page, "Try").click()
        expect(page.locator("#result h3")).to_have_text("A trial: nothing has changed")
        assert "maçã" not in read_model(model_path).info.taught
        page.get_by_role("checkbox", name="olá ✓ Confirmed").check()
        expect(page.locator("#result h3")).to_have_count(0)
        page.get_by_role("checkbox", name="olá ✓ Confirmed").uncheck()
        get_button(page, "Teach").click()
        expect(page.locator("#result h3")).to_contain_text("and in use")
        # Of the five other signs, both maçã become correct, and the one labelled MARKUP_LABEL stays wrong.
        expect(get_row_cells(page, "#result", "Other visitors")).to_have_text(
            ["40 → 80%", re.compile(" → 20%")]
        )
        expect(get_row_cells(page, "#result", "No sign")).to_have_text(["", "0 → 0%"])
        save_screenshots(page, "review-taught-en", "#results")
        with Subscriber(read_endpoint(tmp_path / "live.yaml")) as events:
            assert events.receive(60).label == "maçã"
        get_button(page, "Roll back").click()
        expect(page.locator("#question")).to_be_visible()
        assert "maçã" in read_model(model_path).info.taught
        page.locator("#yes").click()
        expect(page.locator("#result")).to_contain_text("Rolled back")
        assert read_next_message(daemon, "status", reloads={"accepted": 2, "refused": 0, "refusal": None})
        assert "maçã" not in read_next_message(daemon, "status")["model"]["labels"]
        discard_output(daemon)

        page = portuguese_page
        page.goto(f"{url}/review")
        get_button(page, "maçã").click()
        get_button(page, "Marcar todos (3)").click()
        expect(page.locator("#selection-status")).to_have_text("Marcados: 3")
        get_button(page, "Marcar 3 de cada 4 visitantes").click()
        get_button(page, "Ensinar").click()
        expect(page.locator("#batches")).to_contain_text("eventos: 2")
        expect(get_row_cells(page, "#result", "Outros visitantes").first).to_have_text("67 → 100%")
        expect(get_row_cells(page, "#result", "Não era sinal")).to_have_text(["", "0 → 0%"])
        page.get_by_text("Por palavra").click()
        save_screenshots(page, "review-taught-pt", "#results")
        get_button(page, "Reverter").click()
        page.locator("#yes").click()
        expect(page.locator("#result")).to_contain_text("Revertido")
        assert "maçã" not in read_model(model_path).info.taught

        get_button(page, MARKUP_LABEL).click()
        page.get_by_role("checkbox").check()
        get_button(page, "Mudar palavra").click()
        page.get_by_label("A palavra que foi sinalizada").fill("SIM")
        save_screenshots(page, "review-relabel-pt", "#stored")
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_contain_text("Isso não serve como palavra")
        save_screenshots(page, "review-error-pt", "#stored")
        get_button(page, "Apagar").click()
        page.locator("#question").get_by_role("button", name="Apagar").click()
        expect(page.locator("#usage")).to_contain_text("Eventos: 6")
        assert not store.get_clip_path(event_ids[3]).exists()
        assert MARKUP_LABEL not in [event.label for event in store.list_events()]

        store_events(feedback, [("maçã", None, 1)])
        expect(page.locator("#usage")).to_contain_text("Eventos: 7")
        page.get_by_role("checkbox", name="olá ✓ Confirmado").check()
        get_button(page, "Apagar visitante").click()
        page.locator("#yes").click()
        expect(page.locator("#usage")).to_contain_text("Eventos: 3")
