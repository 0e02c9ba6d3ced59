"""State that stays on the device, and text generation with it."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto

from openane import Engine, InputError, Runtime
from openane.isa.layers import elementwise_task, one_task_program
from openane.isa.task import TaskType
from testbenches.stimulus.gpt2_reference import TEXT, reference_logits
from testbenches.stimulus.gpt2_step import STATE, compile_step, download, embed
from testbenches.stimulus.onnx_models import Network, compile_proto
from tests.compiler.shared_models import relative_error


def delay_line():
    """Shifting reads each element after its neighbour is written, which one buffer would spoil."""
    net = Network()
    x, past = net.input(1, name="x"), net.input(3, name="past")
    shifted = net.Concat(x, net.Slice(past, [0], [2]), axis=0, name="shifted")
    return compile_proto(net.model(shifted, net.ReduceSum(past, name="sum")))


@pytest.mark.parametrize("backend", ["golden", "rtl"])
def test_state_feeds_the_next_run_without_passing_the_host(backend, monkeypatch):
    with Engine(backend, "small") as engine:
        session = engine.session(delay_line(), {"past": "shifted"})
        device, moved = session._loaded.device, []
        for name in ("read_memory", "write_memory"):
            method = getattr(device, name)
            monkeypatch.setattr(device, name, lambda at, x, f=method: moved.append(at) or f(at, x))
        assert [session.run([x]).outputs["sum"].item() for x in (1, 2, 4)] == [0, 1, 3]
        result = session.run([[8], [16]])
        assert list(result.outputs) == ["sum"] and result.outputs["sum"].ravel().tolist() == [7, 14]
        assert not set(moved) & set(session._loaded.request.bars[5:7])
        assert session.read("past").tolist() == [16, 8, 4]
        session.write("past", 0.5)
        assert session.run({"x": [0]}).outputs["sum"] == 1.5


def test_a_program_may_update_one_buffer_in_place():
    program = one_task_program(elementwise_task((1, 1, 1, 2), task_type=TaskType.BINARY))
    program = replace(program, bars={**program.bars, 6: program.bars[4]})
    session = Engine("golden").session(program, {"x": "y"})
    session.run([[1, 2], [10, 20], [100, 200]])
    assert session.read("x").ravel().tolist() == [111, 222]


def test_mistakes_are_named():
    engine, program = Engine("golden"), delay_line()
    for state, message in [
        ({"cache": "shifted"}, "no input 'cache'; the program has 'x', 'past'"),
        ({"past": "y"}, "no output 'y'"),
        ({"past": "sum"}, "their shapes are"),
        ({"past": "sum", "x": "sum"}, "two inputs"),
        (["past"], "must map inputs to outputs"),
    ]:
        with pytest.raises(InputError, match=message):
            engine.session(program, state)
    session = engine.session(program, {"past": "shifted"})
    with pytest.raises(InputError, match="'past' is state"):
        session.run({"x": [1], "past": [1, 2, 3]})
    with pytest.raises(InputError, match=r"has shape \(3,\), not \(2,\)"):
        session.write("past", [1, 2])
    with pytest.raises(InputError, match="no state 'x'"):
        session.read("x")
    engine.load(program)
    with pytest.raises(InputError, match="session has ended"):
        session.run([1])


def test_every_way_in_refuses_an_index_that_the_model_lacks():
    net = Network()
    index = net.input(1, name="index", kind=TensorProto.INT64)
    program = compile_proto(net.model(net.Gather(np.arange(5.0), index, name="y")))
    with Engine("golden") as engine, Runtime("golden") as runtime:
        session = engine.session(program, {"index": "y"})
        for give in (
            lambda x: session.write("index", x),
            runtime.buffer(runtime.load(program), "index").write,
            lambda x: engine.run(program, x),
        ):
            give([4])
            with pytest.raises(InputError, match="has the integer 5, but"):
                give([5])


def tiny_gpt2():
    rng, width = np.random.default_rng(0), 128
    shapes = {"wte": (50, width), "wpe": (8, width), "ln_f": (width,)}
    for n in range(2):
        sizes = {
            "attn.c_attn": (1, 3),
            "attn.c_proj": (1, 1),
            "mlp.c_fc": (1, 2),
            "mlp.c_proj": (2, 1),
        }
        sizes |= {"ln_1": (1,), "ln_2": (1,)}
        shapes |= {f"h.{n}.{name}": np.multiply(x, width) for name, x in sizes.items()}
    weights = {f"{name}.weight": rng.normal(len(x) == 1, 0.1, x) for name, x in shapes.items()}
    weights |= {f"{name}.bias": rng.normal(0, 0.1, x[-1]) for name, x in shapes.items()}
    return {name: values.astype("f4") for name, values in weights.items()}


def logits(backend, config, program, weights, tokens):
    with Engine(backend, config) as engine:
        steps = [embed(weights, token, position) for position, token in enumerate(tokens)]
        return engine.session(program, STATE).run(np.stack(steps)).outputs["logits"]


@pytest.mark.ci
def test_a_small_gpt2_follows_float32_and_the_rtl_gives_its_bits():
    weights, tokens = tiny_gpt2(), [3, 41, 7, 7]
    program = compile_step(weights, len(tokens), "medium", "int8")
    wanted, got = (
        reference_logits(weights, tokens),
        logits("golden", "m1", program, weights, tokens),
    )
    assert relative_error(got, wanted - wanted.mean(axis=1, keepdims=True)) < 0.03
    assert logits("rtl", "medium", program, weights, tokens[:2]).tobytes() == got[:2].tobytes()


@pytest.mark.long
def test_distilgpt2_picks_the_tokens_of_float32():
    for package in ("huggingface_hub", "safetensors", "tokenizers"):
        pytest.importorskip(package)
    try:
        weights, tokenizer = download()
    except OSError as error:
        pytest.skip(f"the weights cannot be downloaded: {error}")
    tokens = tokenizer.encode(TEXT).ids
    program = compile_step(weights, len(tokens))
    got = logits("golden", "m1", program, weights, tokens)
    assert np.mean(got.argmax(axis=1) == reference_logits(weights, tokens).argmax(axis=1)) >= 0.9
    assert logits("rtl", "m1", program, weights, tokens[:1]).tobytes() == got[:1].tobytes()
