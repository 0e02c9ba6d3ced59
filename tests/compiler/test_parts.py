"""Compiling part of a model, fixing its inputs, what a refusal says, and weights in other files."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import openane as package
from testbenches.stimulus.onnx_models import Network, assert_close, run_float32
from testbenches.tools.command_line import openane

X = np.float32([[-1, 0, 2, 3]])


@pytest.fixture
def detector(tmp_path):
    """Its middle cannot be compiled."""
    net = Network()
    scores = net.Relu(net.Add(net.input(1, 4, name="x"), 1.0, name="shifted"), name="scores")
    found = net.Cast(net.NonZero(scores, name="where"), to=TensorProto.FLOAT, name="found")
    return net.save(tmp_path / "m.onnx", net.Mul(found, 2.0, name="y"))


def outputs(program, inputs):
    with package.Engine("golden") as engine:
        return {name: x.tolist() for name, x in engine.run(program, inputs).outputs.items()}


def test_a_refusal_names_a_way_round_that_works(capsys, tmp_path, detector):
    done = openane(capsys, "compile", detector, "-o", tmp_path / "p.hwx")
    assert done.err.splitlines()[1:] == [
        "  where (NonZero): its result's shape depends on the data",
        "  You can compile what comes before with --to scores, "
        "or what comes after with --from where.",
    ]
    for flags, x, wanted in (
        (["--to", "scores"], X, {"scores": [[0, 1, 3, 4]]}),
        (["--from", "where"], X, {"y": [[-2, 0, 4, 6]]}),
        (["--from", "shifted", "--to", "scores"], X, {"scores": [[0, 0, 2, 3]]}),
    ):
        np.save(tmp_path / "x.npy", x)
        files = ["--input", tmp_path / "x.npy", "--output", tmp_path / "y.npz"]
        assert openane(capsys, "run", detector, *flags, *files, "--backend", "golden").status == 0
        assert {name: y.tolist() for name, y in np.load(tmp_path / "y.npz").items()} == wanted


def test_a_part_needs_no_shape_for_an_input_that_it_does_not_read(tmp_path):
    net = Network()
    y = net.Neg(net.Relu(net.input(1, "length"), name="middle"), name="y")
    path = net.save(tmp_path / "m.onnx", y)
    program = package.compile(path, inputs="middle", shapes={"middle": (1, 4)})
    assert outputs(program, X) == {"y": (-X).tolist()}
    with pytest.raises(package.InputError, match="unresolved shape"):
        package.compile(path, outputs="middle")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"outputs": "score"}, "no tensor 'score'; did you mean 'scores'"),
        ({"inputs": "found"}, "the shape of 'found' is unknown; give it with --shape"),
        ({"inputs": "scores", "outputs": "shifted"}, "no output depends on the tensor 'scores'"),
        ({"outputs": [3]}, "given by their names"),
        ({"fixed": {"z": 1}}, "no input 'z' to fix"),
        ({"fixed": {"x": "1"}}, "one finite number"),
        ({"fixed": {"x": 10**400}}, "one finite number"),
    ],
)
def test_a_part_that_is_none_is_refused(detector, options, reason):
    with pytest.raises(package.InputError, match=reason):
        package.compile(detector, **options)


def test_a_refusal_has_one_line_for_an_operation(tmp_path):
    net = Network()
    x = net.input(4)
    for _ in range(157):
        x = net.Tan(x)
    with pytest.raises(package.InputError) as caught:
        package.compile(net.save(tmp_path / "m.onnx", x))
    assert str(caught.value).splitlines()[1:] == [
        "  tan0, tan1, tan2 and 154 more (Tan): this operation is not supported"
    ]


def by_rate(folder, other):
    def branch(kind, *inputs):
        node = helper.make_node(kind, inputs, [kind], **{"axis": 1} if kind == "Concat" else {})
        return helper.make_graph([node], kind, [], [helper.make_empty_tensor_value_info(kind)])

    net = Network()
    x, rate = net.input(1, 4, name="x"), net.input(name="sr", kind=TensorProto.INT64)
    branches = {"then_branch": branch("Relu", x), "else_branch": branch(*other)}
    return net.save(folder / "m.onnx", net.If(net.Equal(rate, 16_000), name="y", **branches))


def test_both_branches_run_if_nothing_is_fixed(tmp_path):
    program = package.compile(by_rate(tmp_path, ["Neg", "x"]))
    assert outputs(program, {"x": X, "sr": 16_000}) == {"y": [[0, 0, 2, 3]]}
    assert outputs(program, {"x": X, "sr": 16_001}) == {"y": (-X).tolist()}


def test_a_fixed_input_takes_no_other_value(capsys, tmp_path):
    path, saved = by_rate(tmp_path, ["Concat", "x", "x"]), tmp_path / "p.hwx"
    assert "with --fix" in openane(capsys, "compile", path, "-o", saved).err
    assert "cannot be 0.5" in openane(capsys, "compile", path, "-o", saved, "--fix", "sr=0.5").err
    assert "fixed to 8000" in openane(capsys, "compile", path, "-o", saved, "--fix", "sr=8000").out
    for program in (package.load(saved), package.compile(path, samples={"x": X, "sr": 8000})):
        wanted = {"y": np.tile(X, 2).tolist()}
        assert outputs(program, X) == outputs(program, {"x": X, "sr": 8000}) == wanted
        with pytest.raises(package.InputError, match=r"is 16000, but .* compiled for 8000"):
            outputs(program, {"x": X, "sr": 16_000})


def test_external_weights_behind_links(tmp_path):
    net = Network()
    model = net.model(net.MatMul(net.input(1, 4), np.arange(400.0).reshape(4, 100)))
    wanted, (blobs, snapshot) = run_float32(model, {"x0": X}), (tmp_path / x for x in "bs")
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(model, blobs / "m.onnx", save_as_external_data=True, location="m.data")
    for name in ("m.onnx", "m.data"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / name[::-1]))
    with package.Engine("golden") as engine:
        assert_close(engine.run(package.compile(snapshot / "m.onnx"), X).outputs, wanted)
    (snapshot / "m.data").write_bytes(bytes(100))
    with pytest.raises(package.InputError, match=r"'m\.data' are cut short"):
        package.compile(snapshot / "m.onnx")
    model.graph.initializer[0].external_data[0].value = "../b/atad.m"
    (snapshot / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(package.InputError, match="must be in its own folder"):
        package.compile(snapshot / "m.onnx")


def test_the_output_of_quantize_dynamic(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    rng, net = np.random.default_rng(0), Network(17)
    ids = net.input(6, kind=TensorProto.INT64)
    x = net.Reshape(net.Gather(rng.uniform(-1, 1, (3000, 16)), ids), [1, 6, 4, 4])
    x = net.Reshape(net.Conv(x, rng.uniform(-0.5, 0.5, (4, 6, 1, 1)), np.ones(4)), [4, 1, 16])
    x = net.LSTM(x, *rng.uniform(-0.3, 0.3, (2, 1, 64, 16)), hidden_size=16)
    model = net.model(y := net.MatMul(x, rng.uniform(-1, 1, (16, 24))))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    quantize_dynamic(model, path := tmp_path / "q.onnx", per_channel=True)
    kinds = {node.op_type for node in onnx.load(path).graph.node}
    assert kinds >= {"ConvInteger", "MatMulInteger", "DynamicQuantizeLSTM"}
    inputs, program = {ids: rng.integers(3000, size=6)}, package.compile(path)
    got, wanted = np.array(outputs(program, inputs)[y]), run_float32(onnx.load(path), inputs)[y]
    assert np.linalg.norm(got - wanted) < 0.01 * np.linalg.norm(wanted)
    assert program.tasks[-1].kernel_type == 1
    assert package.compare(path, inputs)["passed"]
