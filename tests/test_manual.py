"""The manual agrees with the product: its commands, its code, its keys and its links."""

import importlib.util
import json
import re
import shlex
import subprocess
import sys
from itertools import dropwhile, takewhile

import pytest
import typer
from pydantic import BaseModel

from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.cli.main import app
from edge_islr.core.config import Config
from edge_islr.core.config_file import load_config
from helpers import ROOT, find_free_endpoint, find_free_port, parse_json_lines, run_cli, start_process
from splice import write_video

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def parse_commands(page):
    """Return the arguments of each `edge-islr` or `./dev` line in a code block."""
    text = page.read_text("utf-8").replace("\\\n", "")
    lines = re.findall(
        r"^    (?:sudo )?(?:\./dev (?:stock edge-islr )?|\S*edge-islr )(.*)", text, re.MULTILINE
    )
    return [shlex.split(re.sub(r"\|\w+|[\[\]]", "", line), comments=True) for line in lines]


def parse_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_every_documented_command_is_accepted_and_every_command_is_documented():
    commands = typer.main.get_command(app).commands
    for name, *arguments in (command for page in PAGES for command in parse_commands(page)):
        if name == "bench":
            assert (ROOT / "benchmarks" / f"{arguments[0]}.py").exists()
        elif name == "python" and arguments[0] == "-m":
            assert importlib.util.find_spec(arguments[1])
        elif name in ("python", "stock"):
            assert (ROOT / next(word for word in arguments if word.endswith(".py"))).exists()
        elif name not in ("test", "lint", "--version"):
            commands[name].make_context(name, arguments)
    assert set(commands) <= {command[0] for page in PAGES for command in parse_commands(page)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_every_config_key_is_documented():
    def iter_keys(section):
        for name, field in section.model_fields.items():
            yield from iter_keys(type(field.default)) if isinstance(field.default, BaseModel) else [name]

    documented_keys = re.findall(r"(\w+)`", (ROOT / "docs/config.md").read_text("utf-8"))
    assert set(iter_keys(Config)) <= set(documented_keys)


@pytest.mark.slow
def test_walkthrough_and_api_examples_run_verbatim(tmp_path, monkeypatch):
    """The avatar replaces the camera, with four of the starter model's signs under new names."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "edge-islr").symlink_to(ROOT)
    signs = ["banco", "amarelo", "filho", "barulho"]
    for name, video_signs in (("camera.mp4", sorted(signs * 2, key=signs.index)), ("video.mp4", signs[1:])):
        frames = list(generate_avatar_frames(video_signs))[::2]
        write_video(tmp_path / name, ((frame.t, frame.data) for frame in frames))
    page = ROOT / "docs/walkthrough.md"
    version, _doctor, record, teach, run_in_context, run_for_kiosk, run_for_browser = parse_commands(page)
    _, expected_record, expected_teach, expected_kiosk = parse_code_blocks(page, "text")
    assert run_cli(*version).stdout.startswith("edge-islr ")
    for command, expected in ((record, expected_record), (teach, expected_teach)):
        result = run_cli(*command)
        assert set(expected.splitlines()) - {"..."} <= set((result.stdout + result.stderr).splitlines())

    expected_messages, script = parse_code_blocks(page, "json")
    endpoint = find_free_endpoint()
    subscriber_example, spelling_example, recognizer_example = parse_code_blocks(
        ROOT / "docs/api.md", "python"
    )
    compile(spelling_example, "api.md", "exec")  # tests/daemon/test_spelling_sessions.py runs its calls.
    subscriber_example = subscriber_example.replace("Subscriber()", f"Subscriber({endpoint!r})")
    with start_process("-uc", subscriber_example, command=[sys.executable]) as subscriber:
        messages = parse_json_lines(run_cli(*run_in_context, "--publish", endpoint, "--wait-for-subscriber"))
        assert subscriber.stdout.readline().startswith("sign exame")
    for expected in map(json.loads, expected_messages.splitlines()):
        assert any(expected.items() <= message.items() for message in messages), expected

    (tmp_path / "desk.json").write_text(script, "utf-8")
    (kiosk_command,) = re.findall(r"^    python (\S*kiosk.py .*--terminal.*)", page.read_text("utf-8"), re.M)
    options = ["--endpoint", endpoint, "--port", find_free_port()]
    with start_process(*shlex.split(kiosk_command), *options, command=[sys.executable]) as kiosk:
        run_cli(*run_for_kiosk, "--publish", endpoint)
        lines = dropwhile(lambda line: not expected_kiosk.startswith(line), kiosk.stdout)
        visit_lines = takewhile(lambda line: not line.startswith(("Stand in front", "Not connected")), lines)
        assert "".join(visit_lines) == expected_kiosk

    (config,) = parse_code_blocks(page, "yaml")
    (tmp_path / run_for_browser[-1]).write_text(config, "utf-8")
    assert load_config(tmp_path / run_for_browser[-1]).web.origins

    frames = "import pathlib; from edge_islr.capture.video import read_video_frames\n"
    frames += "frames = ((frame.data, frame.t) for frame in read_video_frames(pathlib.Path('video.mp4')))\n"
    assert "sign exame" in subprocess.check_output(
        [sys.executable, "-c", frames + recognizer_example], text=True
    )
