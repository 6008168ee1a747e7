import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import onnx
import pytest

from edge_islr.inference import onnxruntime
from edge_islr.landmarks import networks
from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
from edge_islr.landmarks.tflite_to_onnx import convert_to_onnx
from edge_islr.model.model_file import DEFAULT_MODEL_PATH
from edge_islr.utils.errors import Failure
from edge_islr.utils.files import write_with_checksum

MODELS = {
    "starter": DEFAULT_MODEL_PATH,
    "released": Path(__file__).parents[1] / "released/f921deb/trained.onnx",
}


def make_random_input(onnx_file):
    tensor = onnx.load(onnx_file).graph.input[0].type.tensor_type
    shape = [dim.dim_value for dim in tensor.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return (np.random.default_rng(0).random(shape) * (255 if dtype == np.uint8 else 1)).astype(dtype)


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    return networks.download_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.mark.parametrize("name", NETWORK_SPECS)
@pytest.mark.slow
def test_converted_network_matches_litert(name, wheel_directory):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    spec = NETWORK_SPECS[name]
    with zipfile.ZipFile(next(wheel_directory.iterdir())) as wheel:
        flatbuffer = wheel.read(f"mediapipe/modules/{spec.member}")
    onnx_file = ensure_onnx_network(name, wheel_directory)
    if name == "upper_body":
        # Google's file has a fixed size, so this one is converted at that size too.
        onnx_file = convert_to_onnx(flatbuffer, NETWORK_SPECS["pose"].side, spec.outputs, spec.black_level)
        crop = make_random_input(ensure_onnx_network("pose"))
    else:
        crop = make_random_input(onnx_file)
    reference = litert.Interpreter(model_content=flatbuffer)
    reference.allocate_tensors()
    scaled = (crop / 255 * (1 - spec.black_level) + spec.black_level).astype(np.float32)
    reference.set_tensor(reference.get_input_details()[0]["index"], scaled)
    reference.invoke()
    for output, output_index in zip(onnxruntime.load_network(onnx_file)(crop), spec.outputs, strict=True):
        expected = reference.get_tensor(reference.get_output_details()[output_index]["index"])
        np.testing.assert_allclose(
            np.moveaxis(output, 1, 3) if output.ndim == 4 else output, expected, atol=0.05
        )


@pytest.mark.parametrize("name", [*NETWORK_SPECS, *MODELS])
@pytest.mark.slow
def test_cpu_runtimes_agree(name):
    openvino = pytest.importorskip("edge_islr.inference.openvino")
    onnx_file = MODELS.get(name) or ensure_onnx_network(name)
    crop = make_random_input(onnx_file)
    for output, expected in zip(
        openvino.load_network(onnx_file)(crop), onnxruntime.load_network(onnx_file)(crop), strict=True
    ):
        assert output.shape == expected.shape
        if output.size > 1:
            assert np.corrcoef(output.ravel(), expected.ravel())[0, 1] > 0.97  # it may use bfloat16


@pytest.mark.slow
def test_networks_load_offline_from_a_directory_and_then_from_the_cache(
    wheel_directory, isolated_cache, monkeypatch
):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    with pytest.raises(Failure, match=r"PIP_NO_INDEX.*pip download .*tracker\.networks"):
        ensure_onnx_network("hand")
    assert ensure_onnx_network("hand", wheel_directory) == ensure_onnx_network("hand")


@pytest.mark.slow
def test_any_wheel_with_the_same_networks_is_accepted_and_a_changed_network_is_not(wheel_directory, tmp_path):
    with zipfile.ZipFile(next(wheel_directory.iterdir())) as wheel:
        members = {name: wheel.read(name) for name in wheel.namelist() if name.endswith(".tflite")}
    repacked = tmp_path / "mediapipe-0.10.18-cp310-cp310-manylinux2014_aarch64.whl"
    face = f"mediapipe/modules/{NETWORK_SPECS['face'].member}"

    def write_wheel(contents):
        with zipfile.ZipFile(repacked, "w") as archive:
            for name, content in contents.items():
                archive.writestr(name, content)

    (tmp_path / "mediapipe-0.10.1.whl").write_bytes(b"not an archive")
    with pytest.raises(Failure, match="cannot be read"):
        networks.find_verified_wheel(tmp_path)
    write_wheel(members)
    assert networks.find_verified_wheel(tmp_path) == repacked
    write_wheel(members | {face: members[face] + b"\0"})
    with pytest.raises(Failure, match=r"face_landmark\.tflite in .* wrong SHA-256"):
        networks.find_verified_wheel(tmp_path)
    write_wheel({})
    with pytest.raises(Failure, match="does not contain"):
        networks.find_verified_wheel(tmp_path)


@pytest.mark.parametrize(
    ("index_scheme", "status", "expected_cause"),
    [
        ("https", 407, "Tunnel connection failed: 407"),
        ("http", 403, "403 Client Error"),
        ("http", 404, "has no release of mediapipe"),
    ],
)
@pytest.mark.slow
def test_failed_download_names_its_cause(index_scheme, status, expected_cause, tmp_path, monkeypatch):
    """One local server is both the proxy and the package index, and answers every request with `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        do_CONNECT = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in [name for name in os.environ if name.startswith("PIP_") or "PROXY" in name.upper()]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_PROXY", f"http://me:s3cret@127.0.0.1:{server.server_port}")
        monkeypatch.setenv("PIP_INDEX_URL", f"{index_scheme}://127.0.0.1:{server.server_port}/simple")
        with pytest.raises(Failure, match=expected_cause) as error:
            networks.download_wheel(tmp_path)
        server.shutdown()
    assert "s3cret" not in str(error.value)


def test_damaged_cache_that_cannot_be_replaced_is_named(isolated_cache, tmp_path):
    path = isolated_cache / "networks" / f"hand-{networks.CONVERSION_VERSION}.onnx"
    write_with_checksum(path, b"network")
    path.write_bytes(b"net")
    with pytest.raises(Failure, match=f"{path.name} is damaged.*no MediaPipe wheel"):
        ensure_onnx_network("hand", tmp_path)
