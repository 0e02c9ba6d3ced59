"""Small ONNX models for tests, and ways to run them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import openane
from openane.analysis.references import onnxruntime_session
from openane.compiler.frontends.input_shapes import InputSizes
from openane.compiler.frontends.onnx_reader import translate_onnx
from openane.compiler.pipeline import build
from openane.compiler.samples import samples_for
from openane.isa.config import load_config


class Network:
    """`net.Relu(x)` adds a node and returns its output's name. Arrays become initializers."""

    def __init__(self, opset=21):
        self.opset, self.nodes, self.constants, self.inputs = opset, [], [], []

    def input(self, *shape, name=None, kind=TensorProto.FLOAT):
        name = name or f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, kind):
        def add(*sources, name=None, outputs=1, **attributes):
            name = name or f"{kind.lower()}{len(self.nodes)}"
            inputs = [x if isinstance(x, str) else self.constant(x) for x in sources]
            results = [name] if outputs == 1 else [f"{name}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(kind, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def model(self, *outputs):
        ends = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ends, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, path, *outputs):
        path.write_bytes(self.model(*outputs).SerializeToString())
        return path

    def random_inputs(self, seed=0):
        rng = np.random.default_rng(seed)
        shapes = {x.name: [d.dim_value for d in x.type.tensor_type.shape.dim] for x in self.inputs}
        return {
            name: rng.standard_normal(x).astype("f2").astype("f4") for name, x in shapes.items()
        }


def compile_proto(model, config="m1", samples=None):
    translated = translate_onnx(model, InputSizes(None, samples))
    runs = samples_for(translated, samples or {})
    return build(translated, load_config(config), runs)[0]


def run_golden(program, inputs, config="m1"):
    """Memory starts out as NaN, so that reading what nothing wrote shows."""
    with openane.Engine("golden", config, warns=False) as engine:
        loaded = engine.load(program, fill=0x7E00)
        for tensor in program.inputs:
            loaded.write(tensor, np.asarray(inputs[tensor.name]).astype(tensor.dtype))
        engine.execute(loaded)
        return {tensor.name: loaded.read(tensor) for tensor in program.outputs}


def run_float32(model, inputs):
    session = onnxruntime_session(model, threads=1)
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_close(got, wanted, tolerance=0.005):
    """Every element is within `tolerance` of the largest wanted one."""
    assert got.keys() == wanted.keys()
    for name, values in wanted.items():
        assert got[name].shape == values.shape, name
        scale = np.abs(values.astype(float)).max(initial=0, where=np.isfinite(values))
        np.testing.assert_allclose(got[name], values, rtol=0, atol=tolerance * scale, err_msg=name)


def check(net, *outputs, config="m1", inputs=None, rescale=False, tolerance=0.005):
    """Compile, compare with onnxruntime, and return the program."""
    model, inputs = net.model(*outputs), inputs or net.random_inputs()
    program = compile_proto(model, config, inputs if rescale else None)
    assert_close(run_golden(program, inputs, config), run_float32(model, inputs), tolerance)
    return program
