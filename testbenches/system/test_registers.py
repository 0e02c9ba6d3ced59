"""The registers as the manual describes them, on the RTL and on the golden model."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from openane import Engine, EngineFault
from openane.golden.device import GoldenDevice
from openane.isa.config import CONFIGS, MEMORY_LATENCY
from openane.isa.layers import elementwise_task, one_task_program
from openane.isa.program import assemble
from openane.isa.registers import (
    BARS,
    COUNTERS,
    DEFAULT_WATCHDOG,
    EVENT_DEPTH,
    HEALTHY,
    LOG_DEPTH,
    PUSH_SLOT_BIT,
    QUEUES,
    SLOT_REGISTERS,
    TM,
    TQ,
    TQ_BASE,
    Cause,
    Extra,
    Waiting,
    pack,
    queue_register,
    reset_values,
)
from openane.isa.task import TaskType
from openane.runtime.driver import Driver
from openane.sim.devices import open_simulator

SHAPE = (1, 4, 8, 32)
DOUBLER = one_task_program(elementwise_task(SHAPE, post_scale=0x4000))
VALUES = np.arange(1024, dtype="f2").reshape(SHAPE)
BAR_OFFSETS = [slot.bars + 4 * bar for slot in SLOT_REGISTERS for bar in range(BARS)]
STORAGE = [
    *(TM.ADDR, TM.INFO, TM.TQ_EN, TM.IRQ_EN1, TM.IRQ_ACK, TM.IRQ_EN2, Extra.WATCHDOG),
    *(
        queue_register(queue, offset)
        for queue in range(QUEUES)
        for offset in sorted({*TQ, *BAR_OFFSETS} - {TQ.VACANT})
    ),
]
EVERY_ADDRESS = range(TM.ADDR, Extra.LOG_RECORD + 4 * len(COUNTERS) + 64, 4)


class Host:
    def __init__(self, engine):
        self.engine = engine
        self.has_clock, self.loaded = engine.backend == "rtl", engine.load(DOUBLER)
        self.loaded.write(DOUBLER.inputs[0], VALUES)
        self.device, self.request = self.loaded.device, self.loaded.request
        self.read, self.write = self.device.read_register, self.device.write_register
        self.driver = Driver(self.device)
        self.write(Extra.LOG_ENABLE, 0)

    def finish(self):
        for _ in range(20_000):
            if self.read(TM.STATUS) & 1:
                return
            self.device.wait()
        raise AssertionError("the engine stays busy")

    def endings(self):
        self.finish()
        return [self.driver.take_event() for _ in range(self.read(TM.EVT0_COUNT))]

    def vacancies(self):
        return [self.read(queue_register(queue, TQ.VACANT)) for queue in range(QUEUES)]

    def check_result(self):
        np.testing.assert_array_equal(self.loaded.read(DOUBLER.outputs[0]), 2 * VALUES)


@pytest.fixture(params=["small", "tiny", "golden"])
def host(request):
    with (
        Engine("golden", "small")
        if request.param == "golden"
        else Engine("rtl", request.param) as engine
    ):
        yield Host(engine)


def repeated(count):
    """A program that doubles its input so many times over."""
    return assemble(DOUBLER.tasks * count, inputs=DOUBLER.inputs, outputs=DOUBLER.outputs)


@pytest.mark.parametrize("size", ["small", "tiny"])
def test_every_register_has_its_reset_value(size):
    wanted = dict.fromkeys(EVERY_ADDRESS, 0) | reset_values(CONFIGS[size])
    for device in (GoldenDevice(CONFIGS[size]), open_simulator(CONFIGS[size])):
        assert {each: device.read_register(each) for each in EVERY_ADDRESS} == wanted
        device.close()


def test_after_reset(host):
    wanted = {TM.STATUS: 1, TM.ERROR1: HEALTHY, TM.ERROR2: HEALTHY, TM.ERROR3: 0}
    wanted |= {Extra.WATCHDOG: DEFAULT_WATCHDOG, Extra.LOG_COUNT: 0, Extra.CYCLES_LOW: 0}
    wanted |= {each: 0 for each in TM if each.name.startswith("EVT")}
    assert {register: host.read(register) for register in wanted} == wanted
    assert host.vacancies() == [2] * QUEUES


def test_each_register_keeps_its_own_value(host):
    values = np.random.default_rng(0).integers(1 << 32, size=len(STORAGE)).tolist()
    end = queue_register(QUEUES, 0)
    unused = [0, 0x1FFFC, TQ_BASE - 4, end, end + 4, TQ_BASE + 0x2000, TQ_BASE - 0x20000, 0x3FFFC]
    for register, value in [*zip(STORAGE, values, strict=True), *((each, 1) for each in unused)]:
        host.write(register, value)
    assert [host.read(register) for register in STORAGE] == values
    assert [host.read(register) for register in unused] == [0] * len(unused)


@pytest.mark.parametrize("queue", range(QUEUES))
def test_every_slot_has_its_own_bars_and_nid(host, queue):
    for slot in range(len(SLOT_REGISTERS)):
        host.loaded.write(DOUBLER.outputs[0], 0 * VALUES)
        host.driver.submit(host.request, queue, slot, nid=0x80 + 2 * queue + slot)
        assert host.vacancies() == [2 - (each == queue) for each in range(QUEUES)]
        host.finish()
        assert host.read(TM.COMMITTED) == 0x80 + 2 * queue + slot << 16
        assert host.read(TM.EVT0_WORD1) == host.read(Extra.TASK) << 16 == 1 << 16
        assert host.read(TM.EVT0_TIME) == host.driver.cycles()
        assert (host.driver.cycles() > 1000) == host.has_clock
        assert [(e.nid, e.fault) for e in host.endings()] == [(0x80 + 2 * queue + slot, None)]
        assert host.vacancies() == [2] * QUEUES
        host.check_result()
        for bar in range(BARS):
            host.write(queue_register(queue, SLOT_REGISTERS[slot].bars + 4 * bar), 1)


@pytest.mark.parametrize("first", [0, 1])
def test_runs_go_by_priority_then_by_queue_then_in_order(host, first):
    rng = np.random.default_rng(first)
    for blocker in range(QUEUES):
        priorities = rng.choice([0, 1, 7, 16, 31], QUEUES).tolist()
        places = [(q, (first + q + n) % 2) for q in range(QUEUES) if q != blocker for n in (0, 1)]
        for nid, (queue, slot) in enumerate(places):
            host.driver._enqueue(host.request, queue, slot, nid)
        host.driver.submit(host.request, blocker, 0, nid=99)
        turns = rng.permutation(QUEUES)  # the order of pushes counts only within a queue
        for queue, slot in sorted(places, key=lambda place: turns[place[0]]):
            host.write(TM.PUSH, slot << PUSH_SLOT_BIT | queue << 8 | priorities[queue])
        wanted = sorted(range(len(places)), key=lambda nid: priorities[places[nid][0]])
        assert [each.nid for each in host.endings()] == [99, *wanted]


def test_a_slot_that_was_never_given_a_nid_reports_zero(host):
    for queue, (slot, registers) in product(range(QUEUES), enumerate(SLOT_REGISTERS)):
        for bar, base in enumerate(host.request.bars):
            host.write(queue_register(queue, registers.bars + 4 * bar), base)
        host.write(TM.ADDR, host.request.address)
        host.write(TM.INFO, pack(TM.INFO, size=host.request.first_words - 1, count=1))
        host.write(TM.PUSH, pack(TM.PUSH, slot=slot, queue=queue))
        assert [(each.nid, each.fault) for each in host.endings()] == [(0, None)]


def test_a_push_into_the_running_slot_runs_again(host):
    host.driver.submit(host.request, 3, 0, nid=7)
    for _ in range(3):  # only the latest waits
        host.write(TM.PUSH, 3 << 8)
    assert [(each.nid, each.fault) for each in host.endings()] == [(7, None)] * 2
    host.check_result()


def test_a_push_of_no_tasks_does_nothing(host):
    host.driver.submit(replace(host.request, task_count=0), 0, 0, nid=1)
    assert host.read(TM.STATUS) == 1 and host.endings() == []


def test_the_oldest_events_are_kept(host):
    for nid in range(EVENT_DEPTH + 2):
        host.driver.submit(host.request, 0, 0, nid)
        host.finish()
    assert [each.nid for each in host.endings()] == list(range(EVENT_DEPTH))
    assert host.read(TM.EVT0_COUNT) == host.read(TM.EVT0_INFO) == 0


@pytest.mark.parametrize("runs", [1, 4, EVENT_DEPTH])
def test_the_linux_drivers_loop_takes_every_event(host, runs):
    for nid in range(runs):
        host.driver.submit(host.request, nid // 2, nid % 2, nid)
    host.finish()
    taken = []
    while len(taken) < host.read(TM.EVT0_COUNT):
        info, *_ = [host.read(TM.EVT0_COUNT + 4 * word) for word in range(1, 5)]
        taken.append(info >> 16)
    assert taken == list(range(runs)) and host.read(TM.EVT0_COUNT) == 0


def test_a_write_makes_the_count_of_events_exact_again(host):
    for nid in range(3):
        host.driver.submit(host.request, nid, 0, nid)
    host.finish()
    assert host.driver.take_event().nid == 0 and host.read(TM.EVT0_COUNT) == 3
    host.write(TM.IRQ_ACK, 2)
    assert [each.nid for each in host.endings()] == [1, 2]


def test_flags_keep_one_bit_and_push_reads_back(host):
    for register in (Extra.LOG_ENABLE, Extra.IRQ_MASK, Extra.ABORT, TM.PUSH):
        host.write(register, 0xFFFFFFFF)
    found = [host.read(each) for each in (Extra.LOG_ENABLE, Extra.IRQ_MASK, Extra.ABORT, TM.PUSH)]
    assert found == [1, 1, 0, 0xFFFFFFFF] and host.endings() == []


def test_the_golden_models_interrupt_can_be_masked():
    with Engine("golden", "small") as engine:
        host = Host(engine)
        host.driver.submit(host.request, 0, 0, nid=1)
        levels = [host.device.irq]
        host.finish()
        for masked in (False, True, False):
            host.driver.mask_interrupt(masked)
            levels.append(host.device.irq)
        assert levels == [False, True, False, True]


def test_an_abort_ends_every_run_and_leaves_nothing_on_the_bus(host):
    loaded = host.engine.load(repeated(3))
    output = loaded.request.bars[DOUBLER.outputs[0].bar], DOUBLER.outputs[0].extent
    finished = set()
    for reads in range(0, 900, 23) if host.has_clock else range(3):
        for nid in range(3):
            host.driver._enqueue(loaded.request, nid, 0, nid)
        for nid in range(3):
            host.driver._push(loaded.request, nid, 0)
        for _ in range(reads):
            host.read(TM.STATUS) if host.has_clock else host.device.wait()
        host.write(Extra.ABORT, 1)
        while host.read(Extra.ABORT):  # and no cycle more
            pass
        host.device.write_memory(output[0], bytes(output[1]))
        assert (host.read(TM.STATUS), host.read(TM.ERROR1)) == (1, Cause.ABORTED)
        faults = [each.fault for each in host.endings()]
        assert [(x.cause, x.task) for x in faults[1:]] == [(Cause.ABORTED, 0)] * 2
        finished.add(faults[0].task if faults[0] else None)
        host.device.wait()
        assert not any(host.device.read_memory(*output))
    assert finished >= {0, 1}
    host.write(Extra.LOG_ENABLE, 1)
    assert (host.engine.run(DOUBLER, VALUES).outputs["y"] == 2 * VALUES).all()


def test_an_abort_gets_past_a_full_log(host):
    task = elementwise_task((1, 1, 1, 1))
    program = one_task_program(task)
    program = assemble(program.tasks * 70, inputs=program.inputs, outputs=program.outputs)
    host.write(Extra.LOG_ENABLE, 1)
    host.driver.submit(host.engine.load(program).request, 0, 0, nid=1)
    for _ in range(LOG_DEPTH + 4):
        host.device.wait()
    assert (host.read(Extra.LOG_COUNT), host.read(TM.STATUS)) == (LOG_DEPTH, 0)
    host.driver.abort()
    [ending] = host.endings()
    assert (ending.fault.cause, ending.fault.task) == (Cause.ABORTED, LOG_DEPTH)
    assert host.read(Extra.LOG_COUNT) == host.read(Extra.LOG_RECORD + 8) == 0


def test_an_abort_that_memory_does_not_answer_says_so():
    with Engine("rtl", replace(CONFIGS["small"], memory_latency=4000)) as engine:
        host = Host(engine)
        host.write(Extra.WATCHDOG, 1000)
        host.driver.submit(host.request, 0, 0, nid=1)
        while host.driver.cycles() < 50:
            pass
        with pytest.raises(EngineFault, match="waiting: descriptor fetch"):
            host.driver.abort()


def test_a_fault_stays_until_the_next_push(host):
    host.driver.submit(replace(host.request, task_count=2), 0, 0, nid=1)
    [ending] = host.endings()
    assert (ending.fault.cause, ending.fault.task) == (Cause.CHAIN_ENDED, 1)
    assert (host.read(TM.ERROR1), host.read(TM.ERROR2)) == (Cause.CHAIN_ENDED, 1)
    host.driver.submit(host.request, 0, 0, nid=2)
    assert (host.read(TM.ERROR1), host.read(TM.ERROR2)) == (HEALTHY, HEALTHY)


@pytest.mark.parametrize(("limit", "fires"), [(0, False), (50, True), (400, False)])
def test_the_watchdog_counts_cycles_without_progress(host, limit, fires):
    host.write(Extra.WATCHDOG, limit)  # memory takes 100 cycles to answer
    host.driver.submit(host.request, 0, 0, nid=1)
    [ending] = host.endings()
    assert (ending.fault and ending.fault.cause) == (
        Cause.WATCHDOG if fires and host.has_clock else None
    )
    host.write(Extra.WATCHDOG, DEFAULT_WATCHDOG)
    host.driver.submit(host.request, 0, 0, nid=2)
    assert [each.fault for each in host.endings()] == [None]
    host.check_result()


@pytest.mark.parametrize(
    ("kind", "after", "blocks"),
    [
        (TaskType.NEURAL, 0, Waiting.DESCRIPTOR_FETCH),
        (TaskType.NEURAL, 260, Waiting.SOURCE_DMA | Waiting.CORES),
        (TaskType.UNARY, 260, Waiting.SOURCE_DMA | Waiting.PLANAR_ENGINE),
        (TaskType.UNARY, 420, Waiting.DESTINATION_DMA),
    ],
    ids=lambda each: f"rtl-{each}",
)
def test_the_watchdog_names_the_blocks_that_wait(kind, after, blocks):
    with Engine("rtl", "small") as engine:
        loaded = engine.load(one_task_program(elementwise_task((1, 1, 1, 1), task_type=kind)))
        driver = Driver(loaded.device)
        driver.submit(loaded.request, 0, 0, nid=1)
        while driver.cycles() < after:
            pass
        loaded.device.write_register(Extra.WATCHDOG, 50)
        loaded.device.wait()
        fault = driver.take_event().fault
        assert driver.cycles() < after + MEMORY_LATENCY  # it does not wait for the answer
    assert (fault.cause, fault.detail) == (Cause.WATCHDOG, blocks)
