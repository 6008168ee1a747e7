"""TensorRT engines on an NVIDIA GPU, compared with eager PyTorch on that GPU and ONNX Runtime on the CPU.

./dev bench gpu DATA MODEL INT8_MODEL

Each time is the median of a whole call, from a NumPy input to NumPy outputs.
"""

import time
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch

from common import ARSL, PathArgument, Row, load_examples, print_table, run_benchmark
from edge_islr.core.config import Config
from edge_islr.core.skeleton import HAND_ROWS, Array
from edge_islr.features.body import KNUCKLES
from edge_islr.features.pipeline import encode_image
from edge_islr.inference import onnxruntime, tensorrt, tensorrt_loader
from edge_islr.inference.backend import require_tensorrt_gpu
from edge_islr.inference.interface import Network
from edge_islr.inference.parity import compute_relative_rms_error, read_validation_inputs
from edge_islr.landmarks.clip_reader import ClipReader
from edge_islr.landmarks.networks import NETWORK_SPECS, ensure_onnx_network
from edge_islr.model.model_file import read_model
from edge_islr_train.training.network import ResNet18

CALL_COUNT = 300


def format_latency_ms(network: Network, tensor: Array) -> str:
    return f"{1e3 * np.median(timeit.repeat(lambda: network(tensor), number=1, repeat=CALL_COUNT)):.3f}"


def make_eager_network(class_count: int, image_width: int) -> Network:
    module = ResNet18(class_count, image_width).cuda().eval()

    @torch.inference_mode()
    def run_network(image: Array) -> list[Array]:
        return [output.cpu().numpy() for output in module(torch.from_numpy(image).cuda())]

    return run_network


def iter_network_rows(data: Path, model: Path, int8_model: Path, gpu: str) -> Iterator[Row]:
    info = read_model(model).info
    images = [
        np.ascontiguousarray(encode_image(e.motion, info.features)[None]) for e in load_examples(data / ARSL)
    ]
    reference = onnxruntime.load_network(model)
    expected = [reference(image)[0].argmax() for image in images]
    eager = make_eager_network(len(info.labels) + 1, images[0].shape[-1])
    yield ["classifier, eager PyTorch", format_latency_ms(eager, images[0]), "", "", ""]
    for name, path, precision in [
        ("classifier", model, "fp32"),
        ("classifier", model, "fp16"),
        ("classifier", int8_model, "int8"),
        *((name, ensure_onnx_network(name), "fp16") for name in NETWORK_SPECS),
    ]:
        engine = tensorrt.load_network(path, precision, gpu)
        cpu_network = onnxruntime.load_network(path)
        inputs = read_validation_inputs(onnx.load(path))
        agreement = ""
        if name == "classifier":
            predictions = [engine(image)[0].argmax() for image in images]
            agreement = f"{np.equal(predictions, expected).sum()}/{len(images)}"
        yield [
            f"{name}, {precision}",
            *(format_latency_ms(network, inputs[0]) for network in (engine, cpu_network)),
            f"{compute_relative_rms_error(engine, cpu_network, inputs):.2%}",
            agreement,
        ]


def track_hands(data: Path, backend: str) -> tuple[Array, Array]:
    """Print the time per frame on asl20. Return the hands in pixels, and a mask of those that were found."""
    videos = sorted((data / "asl20").glob("*.mkv"))
    reader = ClipReader(Config(backend=backend), face=True)
    reader.read_clip(videos[0])
    start = time.perf_counter()
    xy = np.concatenate([clip.xy * clip.size for clip in map(reader.read_clip, videos)])
    print(
        f"asl20 on {backend}: {(time.perf_counter() - start) / len(xy) * 1e3:.2f} ms per frame, with decoding"
    )
    return xy[:, HAND_ROWS], ~np.isnan(xy[:, KNUCKLES, 0])


def main(data: PathArgument, model: PathArgument, int8_model: PathArgument) -> None:
    gpu = require_tensorrt_gpu()
    trt = tensorrt_loader.import_tensorrt()
    print(f"{gpu}, {trt.__name__} {trt.__version__}, PyTorch {torch.__version__}")
    header = ["Network", "GPU ms", "CPU ms", "Relative RMS error", "Same top-1 as FP32 on the CPU"]
    print_table(header, iter_network_rows(data, model, int8_model, gpu))
    gpu_hands, gpu_found = track_hands(data, "tensorrt")
    cpu_hands, cpu_found = track_hands(data, "onnxruntime")
    distance = np.median(np.linalg.norm(gpu_hands - cpu_hands, axis=3)[gpu_found & cpu_found])
    recall = gpu_found[cpu_found].mean()
    print(f"The GPU finds {recall:.1%} of the CPU's hands, a median {distance:.2f} pixels away.")


if __name__ == "__main__":
    run_benchmark(main)
