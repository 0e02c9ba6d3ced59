"""One token's step of distilgpt2, built without PyTorch, to measure forms of weights with."""

import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import openane

REPOSITORY = "distilbert/distilgpt2"
HEAD_SIZE = 64
STATE = {"keys": "next_keys", "values": "next_values", "filled": "next_filled"}
Weights = dict[str, np.ndarray]


def download():
    """The weights by name, and the tokenizer."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    stored = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    weights = {name.removeprefix("transformer."): values for name, values in stored.items()}
    # Since tokenizers 1.0, only a compiled one can encode.
    return weights, Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()


def build_step(weights: Weights, context: int) -> bytes:
    """An ONNX model of one token's step. The cache holds the last `context` tokens, newest last."""
    vocabulary, width = weights["wte.weight"].shape
    layers, heads = sum(name.endswith("ln_1.bias") for name in weights), width // HEAD_SIZE
    nodes, constants = [], []

    def add(kind: str, *inputs: object, name: str = "", **attributes: object) -> str:
        name = name or f"{kind.lower()}{len(nodes)}"
        names = [x if isinstance(x, str) else f"{name}.{i}" for i, x in enumerate(inputs)]
        for label, x in zip(names, inputs, strict=True):
            if not isinstance(x, str):
                constants.append(numpy_helper.from_array(np.asarray(x), label))
        nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def layer(kind: str, x: str, name: str) -> str:
        return add(kind, x, weights[f"{name}.weight"], weights[f"{name}.bias"], name=name)

    def shifted(cache: str, newest: object, axis: int, name: str = "") -> str:
        older = add("Slice", cache, [1], [context], [axis])
        return add("Concat", older, newest, axis=axis, name=name)

    filled = shifted("filled", np.ones(1, "f4"), 0, "next_filled")
    mask = add("Mul", add("Sub", filled, np.float32(1)), np.float32(30_000))
    x, all_keys, all_values = "embedding", [], []
    for n in range(layers):
        projected = layer(
            "Gemm", layer("LayerNormalization", x, f"h.{n}.ln_1"), f"h.{n}.attn.c_attn"
        )
        parts = add("Reshape", projected, [3, heads, 1, HEAD_SIZE])
        q, k, v = (add("Slice", parts, [i], [i + 1]) for i in range(3))
        k = add("Transpose", k, perm=[0, 1, 3, 2])
        all_keys.append(shifted(add("Slice", "keys", [n], [n + 1]), k, 3))
        all_values.append(shifted(add("Slice", "values", [n], [n + 1]), v, 2))
        scores = add("Mul", add("MatMul", q, all_keys[-1]), np.float32(HEAD_SIZE**-0.5))
        mixed = add("MatMul", add("Softmax", add("Add", scores, mask)), all_values[-1])
        x = add("Add", x, layer("Gemm", add("Reshape", mixed, [1, width]), f"h.{n}.attn.c_proj"))
        hidden = layer("Gemm", layer("LayerNormalization", x, f"h.{n}.ln_2"), f"h.{n}.mlp.c_fc")
        hidden = add("Gelu", hidden, approximate="tanh")
        x = add("Add", x, layer("Gemm", hidden, f"h.{n}.mlp.c_proj"))
    add("Concat", *all_keys, axis=0, name="next_keys")
    add("Concat", *all_values, axis=0, name="next_values")
    # Without what all words share, logits lie near 0, not -100, where fp16 steps by 1/16.
    centred = weights["wte.weight"] - weights["wte.weight"].mean(axis=0)
    add("Gemm", layer("LayerNormalization", x, "ln_f"), centred, transB=1, name="logits")

    shapes = {
        "keys": [layers, heads, HEAD_SIZE, context],
        "values": [layers, heads, context, HEAD_SIZE],
        "filled": [context],
    }
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, x) for name, x in each.items()]
        for each in (
            {"embedding": [1, width], **shapes},
            {"logits": [1, vocabulary], **{STATE[name]: x for name, x in shapes.items()}},
        )
    )
    graph = helper.make_graph(nodes, "gpt2", inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return model.SerializeToString()


def compile_step(weights: Weights, context: int, config="m1", form=None) -> openane.Program:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "step.onnx")
        path.write_bytes(build_step(weights, context))
        return openane.compile(path, config=config, weights=form)


def embed(weights: Weights, token: int, position: int) -> np.ndarray:
    return weights["wte.weight"][token] + weights["wpe.weight"][position]
