"""Queues, slots and events, through the runtime and the firmware's ring, on both engines."""

from dataclasses import replace

import numpy as np
import pytest

import openane
from examples.firmware_ring import Command, Firmware, Id, Ring
from openane.demo.network import demo_program
from openane.isa.registers import TM, TQ, Cause, queue_register
from testbenches.tools.command_line import write_model

SIZE = "small"


@pytest.fixture(params=["golden", "rtl"])
def runtime(request):
    with openane.Runtime(request.param, SIZE, memory_bytes=1 << 20) as opened:
        yield opened


@pytest.fixture(scope="module")
def digits():
    return demo_program(SIZE)


@pytest.fixture(scope="module")
def filters(tmp_path_factory):
    return openane.compile(write_model(tmp_path_factory.mktemp("model") / "m.onnx"), config=SIZE)


class Call:
    """Buffers for one run, with a random input."""

    def __init__(self, runtime, loaded, seed):
        [source], [self.result] = loaded.program.inputs, loaded.program.outputs
        self.loaded, self.x = loaded, np.random.default_rng(seed).standard_normal(source.shape)
        self.buffers = {name: runtime.buffer(loaded, name) for name in loaded.ports}
        self.buffers[source.name].write(self.x)

    def is_right(self):
        with openane.Engine("golden", SIZE) as golden:
            wanted = golden.run(self.loaded.program, self.x).outputs[self.result.name]
        return self.buffers[self.result.name].read().tobytes() == wanted.tobytes()


def test_runs_finish_in_priority_order(runtime, digits, filters):
    long, short = runtime.load(digits), runtime.load(filters)
    # The first starts at once and is not interrupted. The others wait while it runs.
    plan = [(long, 7), (short, 6), (long, 2), (short, 2), (short, 0)]
    calls = [Call(runtime, loaded, seed) for seed, (loaded, _) in enumerate(plan)]
    events = [
        runtime.submit(call.loaded, call.buffers, priority)
        for call, (_, priority) in zip(calls, plan, strict=True)
    ]
    vacant = [runtime._device.read_register(queue_register(q, TQ.VACANT)) for q in range(8)]
    assert vacant == [1, 2, 0, 2, 2, 2, 1, 1]
    for event in events:
        event.wait()
    assert [event.order for event in events] == [0, 4, 2, 3, 1]
    assert all(call.is_right() for call in calls)


def test_one_priority_keeps_its_order_beyond_two_slots(runtime, filters):
    loaded = runtime.load(filters)
    calls = [Call(runtime, loaded, seed) for seed in range(7)]
    events = [runtime.submit(loaded, call.buffers) for call in calls]
    events[-1].wait()
    assert [event.order for event in events] == list(range(7))
    assert all(call.is_right() for call in calls)


def test_the_staged_run_follows_without_the_host(runtime, digits):
    loaded, device = runtime.load(digits), runtime._device
    calls = [Call(runtime, loaded, seed) for seed in range(2)]
    for call in calls:
        runtime.submit(loaded, call.buffers)
    for _ in range(100_000):
        if device.read_register(TM.STATUS):
            break
        device.wait()
    assert device.read_register(TM.EVT0_COUNT) == 2
    assert all(call.is_right() for call in calls)


def test_a_fault_belongs_to_its_own_run(runtime, digits, filters):
    broken, good = Call(runtime, runtime.load(digits), 0), Call(runtime, runtime.load(filters), 1)
    runtime._device.write_memory(broken.loaded._bootstrap + 40, b"\xff" * 128)
    first, second = (runtime.submit(call.loaded, call.buffers) for call in (broken, good))
    second.wait()
    assert good.is_right()
    with pytest.raises(openane.EngineFault, match="task 0") as fault:
        first.wait()
    assert fault.value.cause == Cause.UNKNOWN_REGISTER


def test_misuse_is_refused(digits, filters):
    with openane.Runtime("golden", SIZE, memory_bytes=1 << 18) as runtime:
        call, other = (
            Call(runtime, runtime.load(digits), 0),
            Call(runtime, runtime.load(filters), 0),
        )
        loaded, buffers = call.loaded, call.buffers
        for message, misuse in {
            "from 0 to 7": lambda: runtime.submit(loaded, buffers, 8),
            "bind the ports": lambda: runtime.submit(loaded, {}),
            "another shape": lambda: runtime.submit(
                loaded, buffers | {"digit": other.buffers["x"]}
            ),
            "by name": lambda: runtime.submit(loaded, list(buffers)),
            "`load` has returned": lambda: runtime.submit(digits, buffers),
            "runtime's `load`": lambda: runtime.buffer(digits, "digit"),
            "two ports are named 'digit'": lambda: runtime.load(
                replace(digits, outputs=(replace(digits.outputs[0], name="digit"),))
            ),
            "no port 'z'": lambda: runtime.buffer(loaded, "z"),
            "has shape": lambda: buffers["digit"].write(np.zeros(3)),
            "needs memory_bytes": lambda: [runtime.load(digits) for _ in range(20)],
        }.items():
            with pytest.raises(openane.InputError, match=message):
                misuse()
    with pytest.raises(openane.InputError, match="closed"):
        runtime.submit(loaded, buffers)


def test_the_firmware_obeys_its_ring(runtime, digits):
    firmware = Firmware(runtime)
    firmware.commands.put(Command(Id.LOAD_PROGRAM, program=1, body=(firmware.share(digits),)))
    firmware.commands.put(Command(Id.CREATE_PROCESS, program=1, process=9))
    firmware.doorbell()
    calls = [Call(runtime, firmware.programs[1], seed) for seed in range(3)]
    for number, (call, priority) in enumerate(zip(calls, (5, 7, 1), strict=True)):
        body = (number, *map(firmware.share, call.buffers.values()))
        firmware.commands.put(Command(Id.PROCEDURE_CALL, priority, 1, 9, body=body))
    firmware.doorbell()
    assert [firmware.wait().body for _ in calls] == [(0, 0), (2, 0), (1, 0)]
    assert all(call.is_right() for call in calls)
    firmware.commands.put(Command(Id.PROCEDURE_CALL, process=3, body=(0,)))
    with pytest.raises(openane.InputError, match="no process 3"):
        firmware.doorbell()


def test_the_ring_wraps_and_fills():
    ring = Ring(64)
    for number in range(9):
        ring.put(command := Command(number, 1, 2, 3, 4, (5, 6, number)))
        with pytest.raises(openane.InputError, match="full"):
            ring.put(command)
        assert (ring.get(), ring.get()) == (command, None)


def test_an_abort_ends_every_run_and_the_runtime_goes_on(runtime, digits):
    call = Call(runtime, runtime.load(digits), 0)
    events = [runtime.submit(call.loaded, call.buffers) for _ in range(4)]  # two wait on the host
    runtime.abort()
    assert [(x.order, x.fault.cause) for x in events] == [(n, Cause.ABORTED) for n in range(4)]
    runtime.submit(call.loaded, call.buffers).wait()
    assert call.is_right()
