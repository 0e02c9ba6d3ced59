"""A register that a descriptor does not write is 0, whatever the descriptor before it wrote."""

import struct
from dataclasses import replace

import pytest

from openane import Engine, EngineFault
from openane.isa.descriptor import DescriptorError, Packet, decode, register_writes
from openane.isa.task import FIELDS, HEADER
from testbenches.stimulus.program_generator import generate
from testbenches.tools.random_programs import UNWRITTEN, run_case

NEXT_SIZE = FIELDS["next_size"]


@pytest.fixture(scope="module")
def rtl():
    with Engine("rtl", "small") as engine:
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
