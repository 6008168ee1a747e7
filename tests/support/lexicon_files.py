"""Writes a small lexicon of invented animations, and serves a directory over HTTP."""

import json
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

DURATION_S = 2.4
STROKE_S = (0.6, 1.8)
KEY_TIMES_S = np.array([0, 0.15, 0.6, 0.9, 1.2, 1.5, 1.8, 2.25, DURATION_S])
GLOSSES = ("SIM", "NÃO", "POR_FAVOR", "BANCO", "BANCO&SENTAR", "BANCO_(PAGAR)", "AVÔ", "AVÓ", "MAÇÃ", "MACA")
FINGERS = ("Index", "Middle", "Ring", "Little")


def encode_glb(channels: dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]) -> bytes:
    """`channels` maps a node's name and property to its times and values."""
    names = list(dict.fromkeys(name for name, _ in channels))
    buffer = bytearray()
    accessors = []
    for (_, path), (times_s, values) in channels.items():
        output = np.rint(values * 32767).astype("<i2") if path == "rotation" else np.array(values, "<f4")
        for array in (np.array(times_s, "<f4"), output):
            component_type = 5122 if array.dtype.kind == "i" else 5126
            accessors.append(
                {
                    "bufferView": 0,
                    "byteOffset": len(buffer),
                    "componentType": component_type,
                    "count": len(array),
                }
            )
            buffer += array.tobytes()
    animation = {
        "samplers": [{"input": 2 * index, "output": 2 * index + 1} for index in range(len(channels))],
        "channels": [
            {"sampler": index, "target": {"node": names.index(name), "path": path}}
            for index, (name, path) in enumerate(channels)
        ],
    }
    document = {
        "nodes": [{"name": name} for name in names],
        "animations": [animation],
        "bufferViews": [{"buffer": 0, "byteLength": len(buffer)}],
        "accessors": accessors,
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = (
        struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(buffer), b"BIN") + buffer
    )
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def make_sign_channels(seed: int) -> dict[tuple[str, str], tuple[np.ndarray, np.ndarray]]:
    """Return a right-handed sign with a random location, handshape and oscillation, from rest to rest."""
    rng = np.random.default_rng(seed)

    def make_channel(rest, stroke, amplitude=0):
        """The arguments are extrinsic xyz Euler angles in degrees."""
        keys = [np.add(stroke, np.multiply(amplitude, (-1) ** index)) for index in range(5)]
        angles = [rest, rest, *keys, rest, rest]
        return KEY_TIMES_S, Rotation.from_euler("xyz", angles, degrees=True).as_quat()

    zero = (0, 0, 0)
    bones = {
        "leftUpperArm": make_channel((0, 0, -80), (0, 0, -80)),
        "rightUpperArm": make_channel(
            (0, 0, 80), (0, rng.uniform(15, 65), rng.uniform(55, 85)), rng.normal(0, 10, 3)
        ),
        "rightLowerArm": make_channel(zero, (0, rng.uniform(95, 125), 0), (0, rng.normal(0, 12), 0)),
        "rightHand": make_channel(zero, (rng.uniform(-120, 120), 0, 0), rng.normal(0, 15, 3)),
    }
    for finger in FINGERS:
        flexion = (0, 0, rng.choice([0, 80]))
        bones |= {
            f"right{finger}{bone}": make_channel(zero, flexion) for bone in ("Proximal", "Intermediate")
        }
    return {(name, "rotation"): channel for name, channel in bones.items()}


def write_lexicon(directory: Path, glosses=GLOSSES, seeds=None, **header) -> Path:
    """By default each gloss has its own sign."""
    directory.mkdir(parents=True, exist_ok=True)
    signs = {}
    for index, (gloss, seed) in enumerate(zip(glosses, seeds or range(len(glosses)), strict=True)):
        file = f"entry {index}.glb"
        (directory / file).write_bytes(encode_glb(make_sign_channels(seed)))
        signs[gloss] = {
            "file": file,
            "duration": DURATION_S,
            "strokeStart": STROKE_S[0],
            "strokeEnd": STROKE_S[1],
        }
    manifest = {
        "format": "autolibras-sign-pack",
        "version": 1,
        "license": "CC0-1.0",
        "source": "invented signs",
        "sourceCommit": "abc123",
        "signs": signs,
    }
    (directory / "manifest.json").write_text(json.dumps(manifest | header), encoding="utf-8")
    return directory


class _RequestHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        self.server.handlers.get(self.path, SimpleHTTPRequestHandler.do_GET)(self)

    def log_message(self, *arguments):
        pass


@contextmanager
def serve_directory(directory: Path) -> Iterator[ThreadingHTTPServer]:
    """The server has a `url`, its `requested_paths`, and `handlers`, which override the response by path."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_RequestHandler, directory=directory)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.requested_paths = []
        server.handlers = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
