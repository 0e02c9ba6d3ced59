"""The layers and networks that the benchmarks share, compiled as a user's would be."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import openane
from examples.resnet18 import build_resnet18
from tests.shared import SHARED


@dataclass(frozen=True)
class Workload:
    name: str
    config: str
    write: Callable[[Path], Path]
    """Writes the ONNX file to the given path, or names one that exists."""

    def compile(self, **options: str) -> openane.Program:
        with tempfile.TemporaryDirectory() as folder:
            model = self.write(Path(folder, "model.onnx"))
            return openane.compile(model, config=self.config, **options)


def _one_node(kind: str, shape: list[int], weights: tuple[int, ...], **attributes: object):
    def write(path: Path) -> Path:
        values = np.random.default_rng(0).standard_normal(weights) / np.sqrt(np.prod(weights[1:]))
        graph = helper.make_graph(
            [helper.make_node(kind, ["x", "w"], ["y"], "layer", **attributes)],
            "layer",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(values.astype(np.float32), "w")],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        path.write_bytes(model.SerializeToString())
        return path

    return write


def convolution(kernel: int, channels: int, rows: int, columns: int | None = None) -> Workload:
    shape = [1, channels, rows, columns or rows]
    write = _one_node("Conv", shape, (channels, channels, kernel, kernel), pads=[kernel // 2] * 4)
    name = f"{kernel}x{kernel} convolution, {channels} to {channels}, {rows}x{shape[3]}"
    return Workload(name, "m1", write)


LINEAR = Workload(
    "Linear, 4096 to 4096", "m1", _one_node("Gemm", [1, 4096], (4096, 4096), transB=1)
)
RESNET18 = Workload("ResNet-18", "m1", build_resnet18)
RESNET8 = Workload(
    "ResNet-8 for CIFAR-10", "medium", lambda _: SHARED / "models/onnx/resnet8_cifar10.onnx"
)
