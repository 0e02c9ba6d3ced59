"""A model's tensors in float32, from onnxruntime or from our own reading of it."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from openane.compiler.frontends import require
from openane.compiler.frontends.sources import Source
from openane.compiler.ir.evaluate import evaluate
from openane.compiler.ir.graph import Model
from openane.isa.errors import InputError

Reference = Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]
"""Gives the float32 tensors by name, for one set of inputs."""


def graph_reference(model: Model, names: Sequence[str]) -> Reference:
    """The model as it was read, before any pass, in numpy. Core ML itself runs only on macOS."""
    known = {node.tensor: node for node in model.graph.nodes()} | dict(model.graph.outputs)
    nodes = {name: known[name] for name in names}
    wanted = set(nodes.values())

    def run(sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        values = {node: value for node, _, value in evaluate(model.graph, sample) if node in wanted}
        return {name: values[node] for name, node in nodes.items()}

    return run


def onnxruntime_session(model: Any, *, threads: int = 0) -> Any:
    """One that runs the graph as it is written, with the same results on every processor."""
    import onnxruntime

    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if any(re.search("^Q[A-Z]|Integer|^DynamicQuantize", x.op_type) for x in model.graph.node):
        # Without this pass, its sums of 8-bit products saturate on x86 processors that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=providers)


def onnxruntime_reference(
    path: Source, names: Sequence[str], fixed: Mapping[str, float]
) -> Reference:
    """`fixed` has the values of the inputs that the samples lack."""
    require("onnxruntime", "onnx")
    import onnx

    from openane.compiler.frontends.onnx_files import load_onnx

    model = load_onnx(path)
    present = {each.name for each in model.graph.output}
    added = (name for name in dict.fromkeys(names) if name not in present)
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, added))
    elements = {each.name: each.type.tensor_type.elem_type for each in model.graph.input}
    try:
        session = onnxruntime_session(model)
    except Exception as error:  # its errors have no common base
        raise InputError(f"onnxruntime cannot load it: {error}") from None

    def run(sample: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        typed = onnx.helper.tensor_dtype_to_np_dtype
        feeds = {name: np.asarray(x, typed(elements[name])) for name, x in sample.items()}
        for each in (x for x in session.get_inputs() if x.name in fixed):
            shape = [size if isinstance(size, int) else 1 for size in each.shape]
            feeds[each.name] = np.full(shape, fixed[each.name], typed(elements[each.name]))
        try:
            return dict(zip(names, session.run(list(names), feeds), strict=False))
        except Exception as error:
            raise InputError(f"onnxruntime cannot run it: {error}") from None

    return run
