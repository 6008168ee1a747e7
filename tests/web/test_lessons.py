"""Teaching and editing signs in Chromium, with English and Portuguese consoles open concurrently."""

import json
import re
import shutil
import signal
import sys
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from chromium import accept_keep_both_prompts, expect, save_screenshots
from edge_islr.api import Subscriber
from edge_islr.capture.video import read_video_frames
from edge_islr.core.clips import save_clip
from edge_islr.datasets.writer import DatasetWriter
from edge_islr.model.model_file import read_model
from helpers import (
    RELEASED,
    ROOT,
    find_free_endpoint,
    find_free_port,
    parse_json_lines,
    run_cli,
    start_process,
    write_config,
)
from splice import write_video
from synthetic import make_sign_stream
from web_client import fetch_url

PATCHED_MAIN = """
from edge_islr.web import lesson
for name, value in {}.items():
    assert hasattr(lesson, name), name
    setattr(lesson, name, value)
from edge_islr.cli.main import main
main()
"""
MULTIPART = "multipart/form-data; boundary=b"
DROP_FILE_SCRIPT = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def write_console_config(directory, source, **overrides):
    """Return the config path and the console's origin."""
    web = {"port": find_free_port(), "console": True, "teach": "recordings"}
    defaults = {"source": source, "realtime": True, "publish": find_free_endpoint(), "web": web}
    return write_config(directory / "c.yaml", **defaults | overrides), f"http://127.0.0.1:{web['port']}"


@contextmanager
def start_console_daemon(config, **lesson_constants):
    """Run the daemon with constants of edge_islr.web.lesson overridden, to shorten lessons."""
    command = [sys.executable, "-c", PATCHED_MAIN.format(lesson_constants)]
    with start_process("run", "--config", config, command=command) as daemon:
        assert any("The console is at" in line for line in daemon.stderr)
        yield daemon


def open_consoles(url, *pages):
    for page in pages:
        page.goto(url)
        expect(page.locator("#no-signs")).to_be_visible()


def fill_lesson_form(page, label, signer="Ana"):
    page.locator("[name=label]").fill(label)
    page.locator("[name=signer]").fill(signer)


def start_lesson(page, label, signer="Ana"):
    fill_lesson_form(page, label, signer)
    page.locator("#record").click()


def press_button(page, name):
    page.get_by_role("button", name=name).press("Enter")


def expect_notice(page, text):
    expect(page.locator("#notice")).to_contain_text(text)


def count_stored_recordings(directory):
    """Return the exemplar count per taught label, after asserting that the data set has the same counts."""
    taught = read_model(directory / "recordings/model.onnx").info.taught
    labels = [sample.label for sample in DatasetWriter(directory / "recordings").samples]
    counts = {label: len(sign.takes) for label, sign in taught.items()}
    assert counts == Counter(labels)
    assert len(list((directory / "recordings").glob("[!.]*/*.npz"))) == len(labels)
    return counts


def test_every_error_code_has_a_localized_text():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "edge_islr").rglob("*.py"))
    texts = "".join(path.read_text("utf-8") for path in (ROOT / "edge_islr/web/static").glob("*texts.js"))
    codes = set(re.findall(r'\b(?:RequestRefused|_EndedError)\("(\w+)"', source))
    codes -= {"forgotten", "full"}  # Only apps receive these.
    assert "busy" in codes and codes <= set(re.findall(r"^  (\w+): \[", texts, re.MULTILINE))


@pytest.mark.slow
def test_misspelled_sign_is_corrected_in_both_languages(page, portuguese_page, tmp_path):
    english, portuguese = page, portuguese_page
    clip = make_sign_stream(["olá"] * 120)[0]
    noise = np.random.default_rng(0).normal(0, 0.002, (len(clip.t), 1, 2))
    save_clip(replace(clip.strip_face(), xy=clip.strip_face().xy + noise), tmp_path / "signs.npz")
    config, url = write_console_config(tmp_path, "signs.npz")
    with start_console_daemon(config, RECORDING_COUNT=1, COUNTDOWN_S=0):
        open_consoles(url, english, portuguese)
        accept_keep_both_prompts(english)
        start_lesson(english, "bom dai")
        expect_notice(english, "Learnt: bom dai.")
        english.remove_locator_handler(english.locator("[data-text=choice_keep_both]:visible"))
        expect_notice(portuguese, "Aprendido: bom dai.")

        start_lesson(portuguese, "bom dia", "Bia")
        expect(english.locator("#question-text")).to_have_text(
            "“bom dia” looks like the known sign “bom dai”."
        )
        expect(portuguese.locator("#question-text")).to_have_text(
            "“bom dia” parece o sinal conhecido “bom dai”."
        )
        portuguese.reload()  # Completed recordings survive a page reload.
        expect(portuguese.locator("#question img")).to_have_js_property("naturalWidth", 320)
        save_screenshots(portuguese, "movement-known")
        press_button(portuguese, "É o mesmo sinal: chamar de “bom dia”")
        expect_notice(portuguese, "Aprendido: bom dia.")
        expect(english.locator("#question")).to_be_hidden()
        assert count_stored_recordings(tmp_path) == {"bom dia": 2}
        expect(english.locator("#caption")).to_have_text("bom dia")

        press_button(english, "bom dia 2 takes · Ana · Bia")
        expect(english.locator("#recordings p")).to_have_text(["1 · Ana", "2 · Bia"])
        expect(english.locator("#recordings img").last).to_have_js_property("naturalWidth", 320)
        save_screenshots(english, "editor", "#editor")
        save_screenshots(english, "teaching", "#teaching")
        english.get_by_role("button", name="Delete take 1").dblclick()
        expect_notice(english, "A take of “bom dia” was deleted.")
        expect(english.locator("#recordings p")).to_have_text(["1 · Bia"])
        expect(english.locator("#editor-title")).to_be_focused()
        assert count_stored_recordings(tmp_path) == {"bom dia": 1}

        press_button(portuguese, "bom dia 1 gravação")
        portuguese.get_by_label("Texto para mostrar e falar").fill("Bom dia, <b>tudo bem</b>?")
        portuguese.keyboard.press("Enter")
        expect(english.locator("#caption")).to_have_text("Bom dia, <b>tudo bem</b>?")
        expect_notice(portuguese, "foi salvo")

        english.get_by_label("Name", exact=True).fill("=olá")
        english.keyboard.press("Enter")
        expect_notice(english, "“bom dia” is now “=olá”.")
        press_button(english, "Record again")
        expect(english.locator("#question-text")).to_have_text("There is a sign named “=olá” already.")
        save_screenshots(english, "name-known")
        press_button(english, "Replace all its takes")
        expect_notice(english, "Learnt: =olá.")
        expect(english.locator("#recordings p")).to_have_text(["1 · Ana"])
        expect(english.locator("[name=display]")).to_have_value("Bom dia, <b>tudo bem</b>?")
        assert count_stored_recordings(tmp_path) == {"=olá": 1}

        press_button(portuguese, "=olá 1 gravação · Ana")
        press_button(portuguese, "Remover sinal")
        portuguese.locator("#choices button").first.press("Enter")
        expect_notice(portuguese, "“=olá” foi removido.")
        expect(english.locator("#no-signs")).to_be_visible()
        assert count_stored_recordings(tmp_path) == {}
        press_button(portuguese, "Desfazer: remover “=olá”")
        expect_notice(portuguese, "A última mudança foi desfeita.")
        expect(english.locator("#undo")).to_have_text("Redo: remove “=olá”")
        assert count_stored_recordings(tmp_path) == {"=olá": 1}

        english.get_by_label("Signer to erase").fill("ana")
        press_button(english, "Erase signer")
        press_button(english, "Erase them")
        expect_notice(english, "The takes of ana were erased.")
        expect(portuguese.locator("#undo")).to_be_hidden()
        assert count_stored_recordings(tmp_path) == {}


@pytest.mark.slow
def test_concurrent_change_loses_no_click_and_never_focuses_undo(page, tmp_path):
    save_clip(make_sign_stream([None] * 60)[0].strip_face(), tmp_path / "rest.npz")
    config, url = write_console_config(tmp_path, "rest.npz")

    def send_change(action, label, value):
        body = json.dumps({"action": action, "label": label, "value": value}).encode()
        assert fetch_url(f"{url}/console/change", body, Origin=url).status == 200
        expect(page.locator("#undo")).to_contain_text(label)

    def get_sign_button(label):
        return page.locator("#taught-signs li").get_by_role("button", name=label)

    with start_console_daemon(config):
        page.goto(url)
        page.locator("#trained-signs summary").click()
        get_sign_button("bala").focus()
        send_change("display", "sapo", "Sapo!")
        page.keyboard.press("Enter")
        expect(page.locator("#editor-title")).to_have_text("bala")

        get_sign_button("banco").hover()
        page.mouse.down()
        send_change("display", "medo", "Medo!")
        page.mouse.up()
        expect(page.locator("#editor-title")).to_have_text("banco")

        press_button(page, "Close")
        expect(page.locator("#editor")).to_be_hidden()
        expect(get_sign_button("banco")).to_be_focused()
        send_change("rename", "banco", "caixa")
        expect(page.get_by_role("heading", name="Taught signs")).to_be_focused()


@pytest.mark.slow
def test_errors_and_aborted_lessons_are_explained_in_both_languages(page, portuguese_page, tmp_path):
    english, portuguese = page, portuguese_page
    save_clip(make_sign_stream([None] * 60)[0].strip_face(), tmp_path / "rest.npz")
    config, url = write_console_config(tmp_path, "rest.npz")

    def expect_both(english_text, portuguese_text, selector="#notice"):
        expect(english.locator(selector)).to_contain_text(english_text)
        expect(portuguese.locator(selector)).to_contain_text(portuguese_text)

    with start_console_daemon(config, RECORDING_TIMEOUT_S=3, ANSWER_TIMEOUT_S=3) as daemon:
        open_consoles(url, english, portuguese)
        for name, *error_texts in (
            ("\u200b\u3164", "Type a name that can be seen", "Digite um nome visível"),
            ("x" * 101, "101 characters. Shorten it to 100", "101 caracteres. Encurte para 100"),
            ("x" * 5000, "far too long", "longo demais"),
        ):
            for console in (english, portuguese):
                start_lesson(console, name)
            expect_both(*error_texts)
        save_screenshots(portuguese, "error", "#teaching")
        start_lesson(english, "new", signer="")
        expect_notice(english, "Type who signs.")

        fill_lesson_form(english, "new")
        english.locator("#record").dblclick()
        expect_both("Step back and lower your hands", "Afaste-se e abaixe as mãos", "#illustration")
        expect(english.locator("#caption")).to_be_in_viewport()
        english.locator("[name=label]").press("Enter")
        expect_both(
            "Sign, then lower your hands (1 of 5)", "Sinalize e abaixe as mãos (1 de 5)", "#illustration"
        )
        expect(english.locator("#notice")).to_be_empty()
        expect_both("no sign was seen for a minute", "nenhum sinal foi visto por um minuto")
        save_screenshots(portuguese, "timed-out")

        start_lesson(portuguese, "novo")
        portuguese.locator("#cancel").click()
        expect_both("Cancelled. Nothing was stored.", "Cancelado. Nada foi guardado.")

        start_lesson(portuguese, "novo")
        expect(portuguese.locator("#cancel")).to_be_visible()
        portuguese.reload()
        expect_both("closed, hidden or reloaded", "fechada, ocultada ou recarregada")

        start_lesson(english, " SAPO\u200b ")
        expect_both("a sign named “sapo” already", "um sinal chamado “sapo”", "#question-text")
        expect_both("the question got no answer", "a pergunta ficou sem resposta")

        portuguese.evaluate(DROP_FILE_SCRIPT, ["lista.mp4", list(b"no video")])
        expect_both("lista.mp4: This is not a video", "lista.mp4: Isto não é um vídeo")
        english.locator("#videos").set_input_files([config] * 21)
        expect_notice(english, "Send up to 20 at a time.")

        part = b'--b\r\nContent-Disposition: form-data; name="v"; filename="a.mp4"\r\n\r\nx\r\n'
        post_videos = partial(fetch_url, f"{url}/console/videos", Origin=url, Content_Type=MULTIPART)
        assert json.load(post_videos(part * 21 + b"--b--\r\n"))["code"] == "too_many_videos"
        assert json.load(post_videos(part, Content_Length="201000000"))["code"] == "videos_too_large"
        assert post_videos(b"no parts").status == 400

        start_lesson(english, "new")
        expect_both("Step back", "Afaste-se", "#illustration")
        daemon.kill()
        expect_both("The connection to the recogniser was lost.", "A conexão com o reconhecedor caiu.")
        expect_both("Out of service", "Fora de serviço", "#illustration")
    with start_console_daemon(config) as daemon:
        expect_both("restarted during the lesson", "reiniciou durante a lição")
        portuguese.goto(f"{url}/?kiosk")
        expect_both("Ready", "Pronto", "#hint")
        daemon.send_signal(signal.SIGSTOP)
        expect_both("Not responding", "Sem resposta", "#hint")
        expect_both("Out of service", "Fora de serviço", "#illustration")
        save_screenshots(portuguese, "kiosk-hung")
        daemon.send_signal(signal.SIGCONT)
        expect_both("Ready", "Pronto", "#hint")
        expect(portuguese.locator("#illustration")).to_be_hidden()
    assert not (tmp_path / "recordings").exists()


@pytest.mark.slow
def test_failed_reload_after_lesson_leaves_model_unchanged(page, tmp_path):
    model_path = shutil.copy(RELEASED / "trained.onnx", tmp_path / "m.onnx")
    save_clip(make_sign_stream(["sim"] * 40)[0], tmp_path / "signs.npz")
    config, url = write_console_config(tmp_path, "signs.npz", model=model_path)
    with start_console_daemon(config, RECORDING_COUNT=1, COUNTDOWN_S=0) as daemon:
        write_config(config, **json.loads(config.read_text()), camera={"width": 1280})
        open_consoles(url, page)
        page.get_by_label("The sign's name").fill("novo")
        page.get_by_label("Who signs").fill("a")
        page.locator("#record").click()
        accept_keep_both_prompts(page)
        expect_notice(page, "could not switch to the new model. Nothing was")
        page.locator("#language").click()
        expect_notice(page, "não conseguiu usar o novo modelo. Nada foi")
        assert any("camera.width" in line for line in daemon.stderr)
    assert not list((tmp_path / "recordings").rglob("*.npz"))
    assert model_path.read_bytes() == (RELEASED / "trained.onnx").read_bytes()


@pytest.mark.slow
def test_signs_taught_from_camera_and_uploads_are_recognised_in_held_out_videos(
    page, data_directory, tmp_path
):
    videos = {
        label: sorted((data_directory / "arsl10/u03").glob(f"{label}-*.mp4")) for label in ("hi", "sleep")
    }
    images = [frame.data[::2, ::2] for video in videos["hi"][:3] for frame in read_video_frames(video)] * 2
    frames = [(index / 15, image) for index, image in enumerate(images)]
    # The daemon exits at the end of its source, so the video is padded at one frame per second.
    frames += [(frames[-1][0] + second, images[-1]) for second in range(1, 200)]
    endpoint = find_free_endpoint()
    source = write_video(tmp_path / "camera.mp4", frames)
    config, url = write_console_config(tmp_path, source, wait_for_subscriber=True, publish=endpoint)
    with start_console_daemon(config, RECORDING_COUNT=3, COUNTDOWN_S=0):
        open_consoles(url, page)
        accept_keep_both_prompts(page)
        start_lesson(page, "hi", "u03")
        expect(page.locator("#caption")).to_have_text("○○○")
        save_screenshots(page, "recording")
        with Subscriber(endpoint):
            expect_notice(page, "Learnt: hi.")
        names = ["sleep; well.mp4", "sleep; well_2.mp4", "Sleep;  well (3).MP4"]
        files = [
            {"name": name, "mimeType": "video/mp4", "buffer": video.read_bytes()}
            for name, video in zip(names, videos["sleep"], strict=False)
        ]
        with page.expect_file_chooser() as chooser:
            press_button(page, "Choose videos")
        chooser.value.set_files([*files, {"name": "empty.mp4", "mimeType": "video/mp4", "buffer": b""}])
        expect_notice(page, "Learnt: sleep; well.")
        expect_notice(page, "empty.mp4: This is not a video")
        press_button(page, "hi 3 takes · u03")
        expect(page.locator("#recordings img").last).to_have_js_property("naturalWidth", 320)
        save_screenshots(page, "real-recordings", "#editor")
    assert count_stored_recordings(tmp_path) == {"hi": 3, "sleep; well": 3}
    suffixes = {path.suffix for path in (tmp_path / "recordings").rglob("*") if path.is_file()}
    assert suffixes == {".npz", ".csv", ".onnx", ""}
    held_out_videos = [*videos["hi"][3:], *videos["sleep"][3:]]
    results = parse_json_lines(
        run_cli("recognize", *held_out_videos, "--model", tmp_path / "recordings/model.onnx", "--json")
    )
    assert [result["label"] for result in results] == ["hi", "hi", "sleep; well", "sleep; well"]
