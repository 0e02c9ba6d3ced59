"""A register that a descriptor does not write is 0, whatever the descriptor before it wrote."""

import struct
from collections import defaultdict
from dataclasses import replace
from operator import itemgetter

import pytest

from openane import Engine, EngineFault
from openane.isa.descriptor import DescriptorError, Packet, decode, encode, register_writes
from openane.isa.task import FIELDS, HEADER
from testbenches.stimulus.program_generator import generate
from testbenches.tools.random_programs import UNWRITTEN, run_case

NEXT_SIZE = FIELDS["next_size"]
SPARE_BAR = 2
PLACES = [
    (field, field.address + 4 * core)
    for field in FIELDS.values()
    if not field.ignored and field.address < HEADER
    for core in range(field.count)
]


@pytest.fixture(scope="module", params=["small"])
def rtl(request):
    with Engine("rtl", request.param) as engine:
        yield engine


def shortened(descriptor, next_words=None, without=None):
    """With packets only for the registers that are not 0, and not for the one `without`."""
    words, end = [], None
    for address, value in register_writes(descriptor):
        if address == NEXT_SIZE.address and next_words:
            value = value & ~NEXT_SIZE.mask | next_words - 1 << NEXT_SIZE.low
        if address >= HEADER:
            words.append(value)
        elif value and address != without:
            if address != end:
                first, packet = address, len(words)
                words.append(0)
            words.append(value)
            words[packet], end = Packet(first, len(words) - packet - 1).word, address + 4
    return struct.pack(f"<{len(words)}I", *words)


def descriptors_of(loaded):
    """The address and the bytes of each. The engine reads the first from a copy."""
    places = [(loaded.address(pointer), words) for pointer, words, _ in loaded.program.descriptors]
    places[0] = loaded.request.address, loaded.request.first_words
    return [(address, loaded.device.read_memory(address, 4 * words)) for address, words in places]


def test_leaving_out_every_zero_changes_no_result(rtl):
    for seed in range(300, 360):
        case, words = generate(seed, rtl.config), None
        with Engine("golden", rtl.config) as golden:
            wanted = run_case(golden, case)
        loaded = rtl.load(case.program, fill=UNWRITTEN)
        loaded.write(case.program.inputs[0], case.inputs["x"])
        whole = descriptors_of(loaded)
        for address, descriptor in reversed(whole):
            loaded.device.write_memory(address, short := shortened(descriptor, words))
            assert len(short) < len(descriptor)
            words = len(short) // 4
        loaded.request = replace(loaded.request, first_words=words)
        rtl.execute(loaded)
        for address, descriptor in whole:
            loaded.device.write_memory(address, descriptor)
        assert loaded.device.read_memory(0, loaded.memory_bytes) == wanted.memory.tobytes(), seed


def outcome_of_repeating(engine, case, task, change):
    """Run the program, one of its tasks again, and last that task's descriptor with a change."""
    loaded = engine.load(case.program, fill=UNWRITTEN)
    loaded.write(case.program.inputs[0], case.inputs["x"])
    engine.execute(loaded)
    start, bars = loaded.request.address, list(loaded.request.bars)
    bars[SPARE_BAR] = start + 0x1000
    last = change(encode(replace(task, eon=1)))
    link = {"next_bar": SPARE_BAR, "next_pointer": 0, "next_size": len(last) // 4 - 1}
    first = encode(replace(task, eon=0, **link))
    loaded.device.write_memory(start, first)
    loaded.device.write_memory(bars[SPARE_BAR], last)
    loaded.request = replace(
        loaded.request, first_words=len(first) // 4, task_count=2, bars=tuple(bars)
    )
    try:
        engine.execute(loaded)
    except EngineFault as fault:
        return fault.cause, fault.detail
    return loaded.device.read_memory(0, start)


def users_of_each_field(config):
    """For each field and core, a random task in which it is not 0, with its program.

    The task has as little else in that register as any, since losing that may hide the field.
    """
    users = defaultdict(list)
    for case in (generate(seed, config) for seed in range(300, 420)):
        for task in case.program.tasks:
            values = dict(register_writes(encode(task)))
            for field, register in PLACES:
                if values[register] & field.mask:
                    others = (values[register] & ~field.mask).bit_count()
                    users[field.name, register].append((others, case, task))
    return {place: min(found, key=itemgetter(0))[1:] for place, found in users.items()}


@pytest.mark.ci
def test_leaving_one_out_is_the_same_as_writing_zero(rtl):
    users = users_of_each_field(rtl.config)
    assert len(users) > 130
    for (name, register), (case, task) in users.items():

        def omit(descriptor, register=register):
            return shortened(descriptor, without=register)

        def zero(descriptor, register=register):
            return omit(descriptor) + struct.pack("<II", Packet(register, 1).word, 0)

        omitted, zeroed = (outcome_of_repeating(rtl, case, task, each) for each in (omit, zero))
        assert omitted == zeroed, f"{name}, at {register:#x}"


def test_leaving_out_one_that_must_not_be_zero_is_a_fault(rtl):
    refused = set()
    for seed in range(300, 312):
        program = generate(seed, rtl.config).program
        [(address, descriptor), *_] = descriptors_of(loaded := rtl.load(program))
        for register in (each for each, x in register_writes(descriptor) if x and each < HEADER):
            try:
                decode(short := shortened(descriptor, without=register))
            except DescriptorError as error:
                loaded = rtl.load(program)
                loaded.device.write_memory(address, short)
                loaded.request = replace(loaded.request, first_words=len(short) // 4)
                with pytest.raises(EngineFault) as caught:
                    rtl.execute(loaded)
                assert (caught.value.cause, caught.value.detail) == (error.cause, error.detail)
                refused.add(register)
    assert refused >= {FIELDS[name].address for name in ("groups", "cin", "hin", "sy")}
