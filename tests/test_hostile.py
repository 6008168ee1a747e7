"""Corrupt and oversized input, and a full disk."""

import json
import os
import random
import resource
import shutil
import subprocess
import zipfile

import msgpack
import numpy as np
import onnx
import pytest
import zmq

from edge_islr.api import Subscriber
from edge_islr.core.clips import MAX_UNPACKED_BYTES
from edge_islr.core.config import Config
from edge_islr.core.config_file import load_config
from edge_islr.daemon.sockets.runtime_directory import get_runtime_directory
from edge_islr.daemon.sockets.wire import Endpoints
from edge_islr.datasets.reading import read_dataset
from edge_islr.model.model_file import DEFAULT_MODEL_PATH, METADATA_KEY, read_model
from edge_islr.recognition.classifier import Classifier
from edge_islr.utils.errors import BadInput
from helpers import COMMAND, find_free_endpoint, read_endpoint, read_next_message, run_cli, start_process
from splice import write_video
from synthetic import LABEL_CYCLE, make_sign_clip

EDGE_CASE_VALUES = [
    None,
    True,
    -1,
    0,
    1e308,
    2**70,
    float("nan"),
    "",
    "\0",
    "x" * 5000,
    [],
    [[]],
    [0] * 600,
    {},
    {"a": {}},
]
MEMORY_LIMIT_BYTES = 1 << 30


def mutate_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 6)):
        offset = rng.randrange(len(content) + 1)
        content[offset : offset + rng.choice([0, 1, 9])] = rng.choice(
            [rng.randbytes(2), b'"', b",", b"\n", b"\0", b"1e999", b"[" * 999]
        )
    return bytes(content)


def mutate_json_value(tree, rng):
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.15:
        return rng.choice(EDGE_CASE_VALUES)
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    copy = tree.copy()
    copy[key] = mutate_json_value(tree[key], rng)
    return copy


@pytest.mark.parametrize(
    ("read", "name", "content"),
    [
        (
            read_dataset,
            "manifest.csv",
            "path,label,signer,start,end\na.npz,maçã,p1,0.5,2\nb/c.mp4,olá,p2,,\n",
        ),
        (
            load_config,
            "c.yaml",
            "source: a.mp4\nmodel: m.onnx\ncamera:\n  fps: 30\n  region: {left: 0.1}\nweb:\n  port: 1\n",
        ),
    ],
    ids=["manifest", "config"],
)
@pytest.mark.slow
def test_fuzzed_text_file_is_parsed_or_rejected(tmp_path, read, name, content):
    rng = random.Random(0)
    rejected_count = 0
    for _ in range(500):
        (tmp_path / name).write_bytes(mutate_bytes(content.encode(), rng))
        try:
            read(tmp_path / name)
        except BadInput:
            rejected_count += 1
    assert 50 < rejected_count < 500


@pytest.mark.slow
def test_model_with_fuzzed_metadata_classifies_or_is_rejected(model, tmp_path):
    """The network is replaced by a stub with the same input and output shapes, which loads quickly."""
    info = json.loads(read_model(model).info.model_dump_json())
    clip = make_sign_clip("sim")
    rng = random.Random(0)
    rejected_count = 0
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1, 3, 96, 32] image) => (float[1, 4] logits)'
        "<int64[2] shape = {4, 2304}> { rows = Reshape(image, shape) logits = ReduceMean<axes = [1]>(rows) }"
    )
    for _ in range(400):
        onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(mutate_json_value(info, rng))})
        onnx.save(graph, tmp_path / "m.onnx")
        try:
            classifier = Classifier(Config(model=tmp_path / "m.onnx", backend="onnxruntime"))
            assert classifier.classify_clip(clip).top
        except BadInput:
            rejected_count += 1
    assert 100 < rejected_count < 400


@pytest.mark.slow
def test_daemon_drops_no_sign_while_its_sockets_are_fuzzed(write_realtime_config):
    config = write_realtime_config(LABEL_CYCLE)
    rng = random.Random(0)
    with start_process("run", "--config", config, "--jsonl") as daemon, zmq.Context() as context:
        read_next_message(daemon, "status", state="resting")
        with context.socket(zmq.DEALER) as control, context.socket(zmq.XSUB) as public:
            control.linger = public.linger = 0
            control.connect(Endpoints(get_runtime_directory(read_endpoint(config)))["control"])
            public.connect(read_endpoint(config))
            for _ in range(300):
                parts = [mutate_bytes(part, rng) for part in (b"", b"status", msgpack.packb({"a": [1]}))]
                control.send_multipart(parts[: rng.randint(1, 3)])
                assert control.poll(30_000) and control.recv_multipart()
                public.send(rng.choice([b"\x01", b"\x00", b""]) + rng.randbytes(rng.randrange(900)))
            for socket in (control, public):
                socket.send(b"x" * (20 << 20))
            assert [read_next_message(daemon, "sign")["label"] for _ in range(2)] == LABEL_CYCLE[:2]
        status = json.loads(run_cli("status", "--config", config, "--json").stdout)
        assert status["stages"]["classifier"]["restarts"] == 0


def test_subscriber_skips_fuzzed_messages():
    endpoint = find_free_endpoint()
    rng = random.Random(0)
    sign = dict.fromkeys(["confidence", "start", "end", "at", "latency_ms", "time", "seq", "visit"], 1)
    sign |= {"label": "olá", "top": [["olá", 1]], "run": "r"}
    with zmq.Context() as context, context.socket(zmq.XPUB) as mock_publisher, Subscriber(endpoint) as events:
        mock_publisher.bind(endpoint)
        while mock_publisher.recv() != b"\x01sign":
            pass
        for _ in range(400):
            parts = [rng.choice([b"sign", b"replay", b"sign\xff"]), mutate_bytes(msgpack.packb(sign), rng)]
            mock_publisher.send_multipart(parts[: rng.randint(1, 2)])
        mock_publisher.send_multipart([b"sign", msgpack.packb(sign | {"label": "last", "run": "other"})])
        assert "last" in (event.label for event in iter(lambda: events.receive(10), None))


def run_with_memory_limit(*arguments):
    def set_memory_limit():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))

    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], preexec_fn=set_memory_limit, capture_output=True, text=True
    )
    assert result.returncode == 2, result.stderr
    (line,) = result.stderr.splitlines()
    return line


@pytest.mark.slow
def test_oversized_input_is_rejected_under_a_memory_limit(tmp_path):
    video = write_video(tmp_path / "8k.mp4", [(0, np.zeros((4320, 7680, 3), np.uint8))])
    assert "limit is 4096" in run_with_memory_limit(
        "run", "--source", video, "--publish", find_free_endpoint()
    )
    with (
        zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xy.npy", "w", force_zip64=True) as member,
    ):
        for _ in range(MAX_UNPACKED_BYTES // (1 << 24) + 1):
            member.write(bytes(1 << 24))
    assert "unpacks to more" in run_with_memory_limit("recognize", tmp_path / "bomb.npz")
    for name, command in (("m.onnx", ["recognize", video, "--model"]), ("manifest.csv", ["evaluate"])):
        (tmp_path / name).write_text("path,label\n")
        os.truncate(tmp_path / name, 5 << 30)
        assert "too large" in run_with_memory_limit(*command, tmp_path / name)


FULL_DISK_SCRIPT = """
mount -t tmpfs -o size=40m tmpfs "$1" && cd "$1" || exit 77
shift; cp -r ../recordings ../m.onnx ../c.yaml . && cat /dev/zero > filler 2>/dev/null
"$@" install-model ../other.onnx --config c.yaml; echo $?
"$@" teach recordings --model ../other.onnx --out m.onnx; echo $?
"$@" record recordings sim --signer p9 --takes 1 --source ../recordings/p1/sim-0.npz; echo $?
rm filler; rmdir recordings/p9; diff -r recordings ../recordings && cmp m.onnx ../m.onnx && ls -A
"""


@pytest.mark.slow
def test_full_disk_leaves_stored_files_unchanged(model, synthetic_dataset, tmp_path):
    shutil.copytree(synthetic_dataset, tmp_path / "recordings")
    shutil.copy(model, tmp_path / "m.onnx")
    shutil.copy(DEFAULT_MODEL_PATH, tmp_path / "other.onnx")
    (tmp_path / "c.yaml").write_text(f"model: m.onnx\npublish: {find_free_endpoint()}")
    (tmp_path / "disk").mkdir()
    command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        FULL_DISK_SCRIPT,
        "sh",
        tmp_path / "disk",
        *COMMAND,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 77 or result.stderr.startswith("unshare"):
        pytest.skip("needs permission to mount a small file system in a namespace")
    assert result.stdout.split() == ["1", "1", "1", "c.yaml", "m.onnx", "recordings"], result.stderr
    assert result.stderr.count("No space left") == 3 and "Traceback" not in result.stderr
