"""The console's spelling panel, in real Chromium."""

import io

import numpy as np
import pytest
from PIL import Image

from chromium import expect, save_screenshots
from edge_islr.api import Subscriber
from edge_islr.core.clips import Clip, save_clip
from helpers import read_endpoint
from spelled_entries import build_avatar_runs, splice_entry
from web_client import fetch_url, start_web_daemon

pytestmark = pytest.mark.slow

RECORD_ECHOES = """() => {
  const echo = document.querySelector("#spelling-echo");
  window.echoes = [];
  const record = () => echoes.push(`${echo.parentNode.dataset.state} ${echo.textContent}`);
  new MutationObserver(record).observe(echo, { childList: true });
}"""


def test_the_panel_draws_the_alphabet_echoes_each_character_and_clears_after_the_visit(
    page, write_realtime_config, tmp_path
):
    clip = splice_entry(build_avatar_runs(), "2507", np.random.default_rng(0)).clip
    xy = np.concatenate([clip.xy, np.full((300, *clip.xy.shape[1:]), np.nan, np.float32)])
    t = np.r_[clip.t, clip.t[-1] + np.arange(1, 301) / 5]
    save_clip(Clip(xy, t, clip.size), tmp_path / "number.npz")
    settings = {"source": "number.npz", "wait_for_subscriber": True}
    with start_web_daemon(write_realtime_config, [None], settings, console=True) as (_, url):
        page.goto(url)
        page.get_by_role("button", name="Spell", exact=True).click()
        expect(page.locator("#spelling-chart li")).to_have_text(list("ABCÇDEFGHIJKLMNOPQRSTUVWXYZ"))
        expect(page.locator("#spelling-chart img").last).to_have_js_property("naturalWidth", 160)
        expect(page.locator("#result-panel")).to_be_hidden()
        save_screenshots(page, "spelling")
        images = [Image.open(io.BytesIO(fetch_url(f"{url}/alphabet/{letter}").read())) for letter in "AJ"]
        assert [image.is_animated for image in images] == [False, True]
        assert fetch_url(f"{url}/alphabet/AB").status == 404

        with page.expect_response(lambda response: "digits" in response.url):
            page.get_by_role("button", name="Digits").click()
        page.evaluate(RECORD_ECHOES)
        with Subscriber(read_endpoint(tmp_path / "live.yaml")):  # The daemon waits for this.
            expect(page.locator("#spelling-panel")).to_have_attribute("data-state", "spelling")
            expect(page.locator("#spelling-panel")).to_have_attribute("data-state", "prompt")
        expected = ["spelling 2", "spelling 25", "spelling 250", "spelling 2507", "text 2507", "prompt "]
        assert [echo for echo in dict.fromkeys(page.evaluate("echoes")) if echo in expected] == expected

        page.locator("#language").click()
        page.get_by_role("button", name="Soletrar", exact=True).click()
        expect(page.locator("#result-panel")).to_be_visible()
