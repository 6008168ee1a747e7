"""The console and the kiosk page, in real Chromium."""

import io
import re
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from chromium import accept_keep_both_prompts, expect, save_screenshots
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import Clip, load_clip, save_clip
from edge_islr.core.skeleton import FACE
from edge_islr.datasets.reading import read_dataset
from helpers import (
    find_free_endpoint,
    find_free_port,
    read_next_message,
    start_process,
    wait_until,
    write_config,
)
from splice import write_video
from synthetic import make_sign_stream
from web_client import start_web_daemon

pytestmark = pytest.mark.slow


def test_sign_taught_by_keyboard_from_video_source_is_captioned(
    page, write_realtime_config, model, avatar_video, tmp_path
):
    model_path = shutil.copy(model, tmp_path / "m.onnx")
    label = "<b>ruído</b>"
    images = [frame.data for frame in read_video_frames(avatar_video)]
    video = write_video(tmp_path / "v.mp4", ((index / 15, image) for index, image in enumerate(images * 3)))
    with start_web_daemon(
        write_realtime_config,
        [None],
        {"source": video, "model": model_path},
        console=True,
        teach="recordings",
    ) as (daemon, url):
        page.goto(url)
        expect(page.locator("#vocabulary button")).to_have_text(["maçã", "olá", "sim"])
        expect(page.locator("#show-image")).to_be_hidden()
        page.get_by_label("The sign's name").focus()
        for text, key in ((label, "Tab"), ("avatar", "Enter")):
            page.keyboard.type(text)
            page.keyboard.press(key)
        expect(page.locator("#caption")).to_have_text("●●○○○")
        accept_keep_both_prompts(page)
        expect(page.locator("#notice")).to_contain_text("Learnt")
        expect(page.locator("#caption")).to_have_text(label)
        expect(page.locator("#illustration img")).to_have_js_property("naturalWidth", 320)
        assert read_next_message(daemon, "sign", label=label)
        assert not read_next_message(daemon, "status")["stages"]["classifier"]["restarts"]
    samples = read_dataset(tmp_path / "recordings").samples
    assert [(sample.label, sample.signer) for sample in samples] == [(label, "avatar")] * 5
    assert {path.suffix for path in (tmp_path / "recordings").rglob("[!.]*.*")} == {".npz", ".csv"}
    assert (tmp_path / "m.previous.onnx").read_bytes() == model.read_bytes()
    assert all(
        np.isnan(load_clip(path).xy[:, FACE]).all() for path in (tmp_path / "recordings").rglob("*.npz")
    )


def test_demo_console_shows_avatar_and_captions_in_both_languages(page):
    with start_process("demo", "--publish", find_free_endpoint()) as demo:
        page.goto(next(line for line in demo.stderr if "console is at" in line).split()[-1])
        expect(page.locator("#synthetic")).to_be_visible()
        expect(page.locator("#history")).to_contain_text("cinco")
        expect(page.locator("#stages")).to_contain_text(re.compile(r"Landmarks\d"))
        expect(page.locator("#illustration img")).to_have_js_property("naturalWidth", 320)
        save_screenshots(page, "demo")
        view = np.array(Image.open(io.BytesIO(page.locator("#view").screenshot())).convert("L"))
        assert np.median(view) > 100  # The avatar's light background, not the dark empty panel.
        page.locator("#language").press("Enter")
        expect(page.locator("h2:visible").first).to_have_text("Vocabulário")
        page.get_by_role("button", name="Só legendas").press("Enter")
        expect(page.locator("#vocabulary")).to_be_hidden()
        save_screenshots(page, "kiosk")


def test_framing_hint_shows_image_and_previous_visitors_caption_is_cleared(
    page, write_realtime_config, tmp_path
):
    near = make_sign_stream(["olá"] * 3)[0]
    far = (near.xy - 0.5) / 4 + 0.5
    xy = np.concatenate([near.xy, *[far] * 9])
    save_clip(Clip(xy, np.arange(len(xy)) / 15, near.size), tmp_path / "walk.npz")
    with start_web_daemon(write_realtime_config, [None], {"source": "walk.npz"}, console=True) as (_, url):
        page.goto(f"{url}/?lang=pt")
        expect(page.locator("#caption")).to_have_text("olá")
        expect(page.locator("#teaching")).to_be_hidden()
        expect(page.locator("#hint img")).to_have_attribute("src", "/static/hints/too_far.svg")
        expect(page.locator("#hint")).to_have_text("Chegue mais perto")
        expect(page.locator("#caption")).to_be_empty()
        save_screenshots(page, "hint")


def test_origin_that_is_not_listed_is_blocked(page, write_realtime_config, serve_examples):
    origin = serve_examples()
    with start_web_daemon(write_realtime_config, ["sim", "maçã"] * 20, origins=[origin]) as (_, url):
        page.goto(f"{serve_examples()}/")
        assert (
            page.evaluate("url => fetch(url).then(() => 'read', () => 'blocked')", f"{url}/events")
            == "blocked"
        )


def test_camera_image_requires_opt_in_per_run_and_is_never_stale(page, avatar_video, tmp_path):
    web = {"port": find_free_port(), "console": True, "picture": True}
    url = f"http://127.0.0.1:{web['port']}/"
    command = ["run", "--config", write_config(tmp_path / "c.yaml", web=web, realtime=True), "--jsonl"]
    command += ["--publish", find_free_endpoint(), "--source"]
    responses = []
    page.on("response", lambda response: responses.append(response))

    def is_image_drawn():
        """Return whether the canvas is opaque near its top left corner."""
        return page.evaluate(
            "document.querySelector('#view').getContext('2d').getImageData(5, 5, 1, 1).data[3] > 0"
        )

    with start_process(*command, "avatar-loop") as daemon:
        read_next_message(daemon, "status")
        page.goto(url)
        wait_until(is_image_drawn)
    expect(page.locator("#state")).to_have_text("Not connected")
    responses.clear()
    with start_process(*command, avatar_video):
        expect(page.locator("#state")).to_have_text("Reading")
        page.wait_for_timeout(500)
        assert not any("/picture" in response.url and response.ok for response in responses)
        assert not is_image_drawn() and page.locator("#synthetic").is_hidden()
        page.locator("#show-image").click()
        wait_until(is_image_drawn)
        page.locator("#show-image").click()
        page.route("**/picture*", lambda route: route.abort())
        page.locator("#show-image").click()
        page.wait_for_timeout(500)
        assert not is_image_drawn()

        page.goto(f"{url}?kiosk")
        expect(page.locator("#stages tr")).to_have_count(4)
        expect(page.locator("button:visible")).to_have_text(["Português"])


def test_console_and_kiosk_example_clear_labels_when_visitor_leaves(
    page, portuguese_page, write_realtime_config, serve_examples, tmp_path
):
    console = portuguese_page
    clip = make_sign_stream(["olá"] * 3 + [None] * 30)[0]
    clip.xy[clip.t > 10] = np.nan
    save_clip(clip, tmp_path / "leaves.npz")
    origin = serve_examples()
    settings = {"source": "leaves.npz"}
    with start_web_daemon(write_realtime_config, [None], settings, origins=[origin], console=True) as (
        daemon,
        url,
    ):
        console.goto(url)
        script = {"screens": [{"question": "?", "expect": ["olá"]}]}
        page.route("**/clinic.json", lambda route: route.fulfill(json=script))
        page.goto(f"{origin}/reception/?port={urlsplit(url).port}")
        expect(page.locator("#answers li")).to_have_text(["olá"])
        expect(console.locator("#caption")).to_have_text("olá")
        read_next_message(daemon, "status", state="nobody")
        expect(page.locator("#answers li")).to_have_count(0, timeout=3000)
        expect(console.locator("#caption")).to_be_empty(timeout=3000)
