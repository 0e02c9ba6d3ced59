"""The demo's digit classifier, which examples/train_digits.py trained.

The digits and their labels are from "Optical Recognition of Handwritten Digits" by Ethem Alpaydin
and Cenk Kaynak, UCI Machine Learning Repository, https://doi.org/10.24432/C50P49, under CC BY 4.0.
"""

from importlib.resources import files

import numpy as np

from openane.compiler.ir.graph import Graph, Model, Node, name_layer
from openane.compiler.ops.arithmetic import relu
from openane.compiler.ops.pooling import max_pool
from openane.compiler.ops.products import conv, mix
from openane.compiler.ops.shaping import placeholder, reshape
from openane.compiler.pipeline import build
from openane.isa.config import Config, load_config
from openane.isa.files import PathLike
from openane.isa.program import Program


def demo_program(config: Config | PathLike = "small") -> Program:
    """From the input `digit`, 8x8 pixels of 0 to 16, to the output `scores`, one for each digit."""
    stored = _stored()

    def layer(name: str, node: Node) -> Node:
        name_layer(node, name)
        return node

    digit = placeholder("digit", (8, 8))
    x, kernels = reshape(digit, (1, 1, 8, 8)), stored["kernels"][:, None]
    x = layer("convolution", relu(conv(x, kernels, stored["kernel_biases"], pads=[(1, 1)] * 2)))
    x = layer("pooling", max_pool(x, (2, 2), (2, 2), [(0, 0)] * 2))
    scores = layer("dense", mix(reshape(x, [-1]), 0, stored["dense"], stored["dense_biases"]))
    return build(Model(Graph((digit,), {"scores": scores})), load_config(config))[0]


def demo_digits() -> tuple[np.ndarray, np.ndarray]:
    """Images of (N, 8, 8) and their labels, none of which the network was trained on."""
    stored = _stored()
    return stored["images"], stored["labels"]


def _stored() -> dict[str, np.ndarray]:
    with (files("openane.demo") / "digits.npz").open("rb") as file:
        return dict(np.load(file))
