"""Spelling as a context: the daemon's stage, each transport, and the privacy of candidates."""

import json
import shutil
import signal
import threading
import weakref
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, islice, takewhile

import numpy as np
import pytest
import zmq

from edge_islr.api import BadInput, Recognizer, Subscriber, TextEvent
from edge_islr.avatar.spelling import generate_spelling_images
from edge_islr.capture.avatar import generate_avatar_frames
from edge_islr.core.clips import Clip, save_clip
from edge_islr.core.config import Area
from edge_islr.core.config_file import load_config
from edge_islr.daemon.sockets.context_requests import describe_context
from edge_islr.daemon.sockets.wire import receive_message
from edge_islr.daemon.stages.speller_pool import SpellerPool
from edge_islr.daemon.supervision.reloading import ActiveConfig
from edge_islr.model.onnx_metadata import set_metadata
from edge_islr.recognition.spelling.context import SpellingContext
from edge_islr.recognition.spelling.model import DEFAULT_HANDSHAPE_MODEL_PATH, METADATA_KEY, HandshapeModel
from edge_islr.recognition.spelling.speller import Speller
from edge_islr.recognition.visit_speller import VisitFrame, detect_entries
from edge_islr.web.events import CLIENT_PATH
from helpers import (
    find_free_endpoint,
    find_free_port,
    parse_json_lines,
    read_next_message,
    run_cli,
    run_expecting_error,
    start_process,
    wait_until,
    write_config,
)
from spelled_entries import build_avatar_runs, splice_entry
from web_client import fetch_url

NAMES = ["Bóla", "Maria Lúcia", "Zuleide"]
NODE_SCRIPT = """
const { Subscriber } = await import(process.argv[1]);
const client = new Subscriber(process.argv[2]);
const refusal = await client.spell("digits", { candidates: ["Ana"] }).catch((error) => error.cause);
await client.spell("letters", { candidates: JSON.parse(process.argv[3]) });
console.log(refusal);
const events = [];
for (const topic of ["sign", "unknown"]) client.on(topic, () => events.push(topic));
client.on("text", ({ text, alphabet }) => {
  events.push(text);
  if (alphabet === "letters") return client.spell("digits", { length: 4 });
  console.log(JSON.stringify(events));
  client.close();
});
"""


@pytest.fixture(scope="module")
def handshape_model():
    return HandshapeModel()


def build_entries_clip(*texts):
    clips = [splice_entry(build_avatar_runs(), text, np.random.default_rng(0)).clip for text in texts]
    xy = np.concatenate([clip.xy for clip in clips])
    return Clip(xy, np.arange(len(xy)) / 30, clips[0].size)


def list_results(events):
    return [(event.topic, event.text) for event in events if event.topic != "spelling"]


def test_an_entry_outside_the_region_is_ignored_and_none_spans_two_visits(handshape_model):
    def read_entries(clip, **area):
        return list_results(
            detect_entries(Speller(handshape_model, SpellingContext("digits")), Area(**area), clip)
        )

    clip = build_entries_clip("123456")
    assert read_entries(clip) == [("text", "123456")]
    assert read_entries(clip, left=0.7) == []
    swapped = clip.xy.copy()
    swapped[len(swapped) // 2 :, :, 0] += 0.3
    assert read_entries(replace(clip, xy=swapped)) == [("unknown", "")] * 2


def test_the_model_loads_at_first_use_and_no_frame_waits_for_it_or_is_lost(handshape_model):
    may_load = threading.Event()
    load_results = []

    def load_model():
        load_results.append(may_load.wait(60))
        return handshape_model

    clip = build_entries_clip("2200")
    frames = [VisitFrame(t, xy, clip.size, False) for t, xy in zip(clip.t, clip.xy, strict=True)]
    pool = SpellerPool(load_model, may_start_mid_entry=True)
    pool.set_descriptions({"signs": describe_context(["a"])})
    assert pool.is_ready and not pool.tokens
    pool.set_descriptions(
        {"first": describe_context(spell="digits"), "second": describe_context(spell="digits")}
    )
    assert not [event for frame in frames[:60] for event in pool.push(frame)]
    may_load.set()
    wait_until(lambda: pool.is_ready)
    event, tokens = [event for frame in frames[60:] for event in pool.push(frame)][-1]
    assert (event.topic, event.text, tokens, load_results) == ("text", "2200", ["first", "second"], [True])


def test_the_stage_drops_candidates_without_waiting_for_a_frame(handshape_model):
    pool = SpellerPool(lambda: handshape_model, may_start_mid_entry=False)
    description = describe_context(spell="letters", candidates=NAMES)
    pool.set_descriptions({"app": description})
    wait_until(lambda: pool.is_ready)
    clip = build_entries_clip("BOLA")
    frames = (VisitFrame(t, xy, clip.size, False) for t, xy in zip(clip.t, clip.xy, strict=True))
    context = [event.context for frame in frames for event, _ in pool.push(frame)][-1]
    references = [weakref.ref(description), weakref.ref(context)]
    del description, context
    pool.set_descriptions({"app": describe_context()})
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize(
    "arguments",
    [
        {"spell": "greek"},
        {"spell": "digits", "candidates": ["Zuleide"]},
        {"spell": "letters", "candidates": "Zuleide"},
        {"spell": "letters", "length": 0},
        {"spell": "letters", "expect": ["sim"]},
        {"candidates": ["Zuleide"]},
    ],
)
def test_an_invalid_context_is_refused_without_quoting_a_candidate(arguments):
    with pytest.raises(BadInput) as error:
        Subscriber(find_free_endpoint(), **arguments)
    assert "Zuleide" not in str(error.value)


@pytest.mark.slow
def test_a_recognizer_reads_the_entries_of_files(model, tmp_path):
    for name, texts in {"name": ["BOLA"], "numbers": ["2200", "17"]}.items():
        save_clip(build_entries_clip(*texts), tmp_path / f"{name}.npz")
    recognizer = Recognizer(model, spell="letters", candidates=NAMES)
    assert recognizer.recognize(tmp_path / "name.npz").label == "Bóla"
    recognizer.spell("digits")
    assert [entry.text for entry in recognizer.read_entries(tmp_path / "numbers.npz")] == ["2200", "17"]
    assert recognizer.recognize(tmp_path / "numbers.npz").reason == "ambiguous"
    recognizer.expect = None
    with pytest.raises(BadInput, match="spell"):
        recognizer.read_entries(tmp_path / "name.npz")


@pytest.mark.slow
def test_a_recognizer_changes_between_signs_and_spelling_within_a_stream():
    sign_images = [frame.data for frame in generate_avatar_frames(["barulho"])][::2]
    name_images = [image for _, image in generate_spelling_images("LIA", fps=15)]
    recognizer = Recognizer(expect=["banco"])
    times = count(0, 1 / 15)

    def push_images(images):
        events = [event for image in images for event in recognizer.push(image, next(times))]
        return [
            (event.topic, event.guess.label) for event in events if event.topic not in ("partial", "spelling")
        ]

    assert push_images(sign_images) == [("unknown", None)]
    recognizer.spell("letters", ["Lia", "Rui"])
    assert recognizer.expect is None
    assert push_images(name_images) == [("text", "Lia")]
    recognizer.expect = ["barulho", "banco"]
    assert push_images(sign_images) == [("sign", "barulho")]
    assert recognizer.finish() == []


@pytest.mark.slow
def test_run_prints_spelled_entries(model, tmp_path):
    save_clip(build_entries_clip("BOLA", "PEDRO"), tmp_path / "names.npz")
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    command = ["run", "--model", model, "--source", tmp_path / "names.npz", "--publish", find_free_endpoint()]
    command += ["--jsonl", "--candidates", tmp_path / "names.txt"]
    assert "--spell" in run_expecting_error(*command)
    result = run_cli(*command, "--spell", "letters")
    messages = [message for message in parse_json_lines(result) if "start" in message]
    entries = [message for message in messages if message["topic"] != "spelling"]
    assert [(entry["topic"], entry.get("text")) for entry in entries] == [("text", "Bóla"), ("unknown", None)]
    assert entries[1]["reason"] == "not_expected"
    assert [message["text"] for message in messages[: messages.index(entries[0])]][-1] == "BOLA"
    assert "Bóla" not in result.stderr


@pytest.mark.slow
def test_the_config_selects_a_handshape_model_and_a_reload_replaces_it(handshape_model, model, tmp_path):
    def write_config_with(handshape_path):
        settings = {"source": "name.npz", "model": model, "publish": endpoint, "wait_for_subscriber": True}
        return write_config(
            tmp_path / "own.yaml", **settings, recognition={"handshape_model": handshape_path}
        )

    def write_model(**replacements):
        """Write the packaged network with only its letters, of which `replacements` renames some."""
        letters = handshape_model.get_alphabet("letters")
        renamed = letters.model_copy(
            update={"characters": letters.characters.translate(str.maketrans(replacements))}
        )
        metadata = handshape_model.info.model_copy(
            update={"alphabets": {"letters": renamed}}
        ).model_dump_json()
        (tmp_path / "own.onnx").write_bytes(
            set_metadata(DEFAULT_HANDSHAPE_MODEL_PATH.read_bytes(), {METADATA_KEY: metadata})
        )

    endpoint = find_free_endpoint()
    save_clip(build_entries_clip("BOLA"), tmp_path / "name.npz")
    with pytest.raises(BadInput, match="train-alphabet"):
        ActiveConfig(load_config(write_config_with(model)))
    write_model(B="C", C="B")
    config = write_config_with("own.onnx")
    candidates = ["Bola", "Cola", "Mola"]
    recognizer = Recognizer(config=config, spell="letters", candidates=candidates)
    assert recognizer.recognize(tmp_path / "name.npz").label == "Cola"
    assert "no digits" in run_expecting_error("run", "--config", config, "--jsonl", "--spell", "digits")
    (tmp_path / "names.txt").write_text("\n".join(candidates))
    options = ["--jsonl", "--spell", "letters", "--candidates", tmp_path / "names.txt"]
    with start_process("run", "--config", config, *options) as daemon:
        read_next_message(daemon, "status", state="waiting")
        write_model(B="M", M="B")
        daemon.send_signal(signal.SIGHUP)
        read_next_message(daemon, "status", reloads={"accepted": 1, "refused": 0, "refusal": None})
        with Subscriber(endpoint):
            assert read_next_message(daemon, "text")["text"] == "Mola"


@pytest.mark.slow
def test_a_name_then_a_number_over_each_transport_reach_only_their_session(model, tmp_path):
    clip = build_entries_clip("BOLA", "2200")
    # The pause gives the clients time to change their contexts, and the idle end keeps the daemon running.
    split = len(build_entries_clip("BOLA").t)
    indices = np.r_[:split, [split] * 60, split : len(clip.t)]
    times = np.r_[np.arange(len(indices)) / 30, len(indices) / 30 + np.arange(1, 300) / 5]
    save_clip(Clip(clip.xy[np.r_[indices, [-1] * 299]], times, clip.size), tmp_path / "entries.npz")
    endpoint = find_free_endpoint()
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    settings = {"source": "entries.npz", "model": model, "realtime": True, "wait_for_subscriber": True}
    config = write_config(
        tmp_path / "live.yaml", **settings, publish=endpoint, web={"port": port, "console": True}
    )
    with ExitStack() as stack:
        daemon = stack.enter_context(start_process("run", "--config", config, "--jsonl"))
        read_next_message(daemon, "status", state="waiting")
        assert fetch_url(f"{url}/events?spell=digits&length=four").status == 400
        stream = stack.enter_context(fetch_url(f"{url}/events?spell=digits&length=4"))
        if node := shutil.which("node"):
            module = shutil.copy(CLIENT_PATH, tmp_path / "client.mjs")
            command = [node, "--input-type=module", "-e", NODE_SCRIPT]
            script = stack.enter_context(start_process(module, url, json.dumps(NAMES), command=command))
            assert script.stdout.readline() == "invalid\n"
        events = stack.enter_context(Subscriber(endpoint, spell="letters", candidates=NAMES))
        plain_client = stack.enter_context(zmq.Context.instance().socket(zmq.SUB))
        plain_client.rcvtimeo = 60_000
        prefix = f"@{'t' * 16}/"
        plain_client.subscribe(prefix)
        plain_client.subscribe(prefix + '1 {"spell": "digits", "candidates": ["22-00"]}')
        plain_client.connect(endpoint)

        received = []
        while not isinstance(event := events.receive(60), TextEvent):
            received.append(event)
        assert {echo.topic for echo in received} == {"spelling"} and received[-1].text == "BOLA"
        assert (event.text, event.seq, event.alphabet) == ("Bóla", 0, "letters")
        events.spell("digits", length=4)
        assert list_results(islice((event for event in events if event.topic != "spelling"), 1)) == [
            ("text", "2200")
        ]
        events.expect = None
        assert events.receive(1) is None  # The spelled motion is not reported again as a sign.

        while (message := receive_message(plain_client))[0] != prefix + "text":
            assert message[0] != prefix + "sign" and "Bóla" not in str(message)
        assert message[1]["text"] == "22-00"
        lines = list(takewhile(lambda line: line != b"event: text\n", stream))
        assert json.loads(stream.readline().removeprefix(b"data: "))["text"] == "2200"
        assert b"event: sign\n" not in lines and b"event: spelling\n" in lines
        if node:
            assert json.loads(script.communicate(timeout=60)[0]) == ["Bóla", "2200"]
        metrics = fetch_url(f"{url}/metrics").read().decode()
        daemon.terminate()
        public_output = "".join(daemon.communicate(timeout=60)) + metrics + b"".join(lines).decode()
    assert '"unknown"' in public_output
    assert not any(text in public_output for text in ["Bóla", "B\\u00f3la", "Zuleide", "22-00"])
