"""Build ResNet-18 as an ONNX file, compile it, and name what is in some photographs.

    pip install '.[onnx,hub]' safetensors
    python examples/resnet18.py cat.jpg

The weights are timm's resnet18.a1_in1k (Ross Wightman, Apache-2.0), 47 MB from Hugging Face.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image, ImageOps

import openane
from openane.isa.files import write_file

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def download_weights() -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def build_resnet18(path: Path, weights: dict[str, np.ndarray] | None = None) -> Path:
    """Write the network to `path`, with each batch norm folded into its convolution.

    Without `weights` they are random, which is enough to measure speed.
    """
    nodes, constants, rng = [], [], np.random.default_rng(0)

    def add(kind: str, name: str, *inputs: str | np.ndarray, **attributes: object) -> str:
        names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(inputs)]
        for label, x in zip(names, inputs, strict=True):
            if not isinstance(x, str):
                constants.append(numpy_helper.from_array(x.astype(np.float32), label))
        nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def random(*shape: int) -> tuple[np.ndarray, np.ndarray]:
        kernel = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        return kernel, rng.normal(0, 0.1, shape[0])

    def conv(x: str, name: str, norm: str, cin: int, cout: int, size: int, stride: int) -> str:
        if weights is None:
            kernel, bias = random(cout, cin, size, size)
        else:
            scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
            kernel = weights[f"{name}.weight"] * scale[:, None, None, None]
            bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        return add("Conv", name, x, kernel, bias, strides=[stride] * 2, pads=[size // 2] * 4)

    x, cin = add("Relu", "relu", conv("image", "conv1", "bn1", 3, 64, 7, 2)), 64
    x = add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for index in range(8):
        block, cout = f"layer{index // 2 + 1}.{index % 2}", 64 << index // 2
        stride = cout // cin
        y = conv(x, f"{block}.conv1", f"{block}.bn1", cin, cout, 3, stride)
        y = add("Relu", f"{block}.relu1", y)
        y = conv(y, f"{block}.conv2", f"{block}.bn2", cout, cout, 3, 1)
        if stride > 1:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", cin, cout, 1, stride)
        x, cin = add("Relu", f"{block}.relu2", add("Add", f"{block}.add", y, x)), cout
    x = add("Flatten", "flatten", add("GlobalAveragePool", "pool", x))
    last = random(1000, 512) if weights is None else (weights["fc.weight"], weights["fc.bias"])
    add("Gemm", "logits", x, *last, transB=1)

    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 224, 224])
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(nodes, "resnet18", [image], [logits], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model)
    write_file(path, model.SerializeToString())
    return path


def normalise(pixels: np.ndarray) -> np.ndarray:
    """From RGB bytes of (N, 224, 224, 3) to the network's input."""
    return ((pixels / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2)


def read_photograph(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(ImageOps.fit(image.convert("RGB"), (224, 224)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photographs", type=Path, nargs="*", help="none: only write the model")
    parser.add_argument("--model", type=Path, default=Path("resnet18.onnx"), help="made if missing")
    parser.add_argument("--backend", choices=["golden", "rtl"], default="golden")
    parser.add_argument("--config", default="m1")
    parser.add_argument("--labels", type=Path, help="a text file of ImageNet's 1,000 class names")
    options = parser.parse_args()
    try:
        photographs = {path: read_photograph(path) for path in options.photographs}
        labels = options.labels.read_text("utf-8-sig").splitlines() if options.labels else []
        if not options.model.exists():
            build_resnet18(options.model, download_weights())
        program = openane.compile(options.model, config=options.config)
        print(f"{options.model} compiles to {program.task_count} tasks")
        with openane.Engine(options.backend, options.config) as engine:
            for path, pixels in photographs.items():
                result = engine.run(program, normalise(pixels[None]))
                logits = result.outputs["logits"].ravel().astype(float)
                best, share = logits.argmax(), 1 / np.exp(logits - logits.max()).sum()
                name = f" ({labels[best]})" if best < len(labels) else ""
                cycles = f", {result.cycles:,} cycles" if result.cycles else ""
                print(f"{path}: ImageNet class {best}{name}, {share:.1%}{cycles}")
    except (openane.Error, OSError, ImportError, UnicodeError) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
