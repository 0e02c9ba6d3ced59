"""Writing a program as a .hwx file, laid out as Apple's compiler lays out its own."""

import json
import struct
from itertools import accumulate

from openane.formats import hwx
from openane.formats.containers import MAX_FILE_BYTES
from openane.isa.errors import InputError
from openane.isa.extensions import extensions_used
from openane.isa.files import PathLike, write_file
from openane.isa.program import CONSTANTS_BAR, ELEMENT_BYTES, Pointer, Program, Tensor
from openane.isa.registers import BARS
from openane.isa.views import round_up

_BASE_ADDRESS, _PAGE_BYTES = 0x30000000, 0x4000
_ELEMENT_TYPES = {ELEMENT_BYTES[dtype]: number for number, dtype in hwx.ELEMENT_TYPES.items()}
_READ, _WRITE, _EXECUTE = 1, 2, 4
_TENSOR_NAME_AT, _BINDING_NAME_AT = 0x80, 0x18

Section = tuple[bytes, int, int]
"""A name, and a start and an end within the segment."""


def save(program: Program, path: PathLike) -> None:
    """Write a .hwx file that `load` reads back, or leave what was at `path` untouched."""
    write_file(path, write_hwx(program))


def write_hwx(program: Program) -> bytes:
    declared = extensions_used(program) if program.extensions is None else program.extensions
    note = json.dumps(
        {
            "format": hwx.NOTE_FORMAT,
            "inputs": [_noted(each) for each in program.inputs],
            "outputs": [_noted(each) for each in program.outputs],
            "extensions": sorted(declared),
            "notes": dict(program.notes),
        }
    ).encode()
    # The commands are as long wherever the data starts, so a first draft measures them.
    start = round_up(len(_head(program, 0, len(note))), _PAGE_BYTES)
    parts = [_head(program, start, len(note)), *(buffer.data for buffer in program.buffers)]
    contents = b"".join([*(x.ljust(round_up(len(x), _PAGE_BYTES), b"\0") for x in parts), note])
    if len(contents) > MAX_FILE_BYTES:
        raise InputError(
            f"the file would have {len(contents):,} bytes; the limit is {MAX_FILE_BYTES:,}"
        )
    return contents


def _noted(tensor: Tensor) -> dict[str, object]:
    return {"name": tensor.name, "shape": tensor.shape, "dtype": tensor.dtype}


def _head(program: Program, start: int, note_bytes: int) -> bytes:
    sizes = (round_up(buffer.size, _PAGE_BYTES) for buffer in program.buffers)
    addresses = list(accumulate(sizes, initial=_BASE_ADDRESS))
    stored = (round_up(len(buffer.data), _PAGE_BYTES) for buffer in program.buffers)
    offsets = list(accumulate(stored, initial=start))

    def address(pointer: Pointer) -> int:
        return addresses[pointer.buffer] + pointer.offset

    table = [address(program.bars[bar]) if bar in program.bars else 0 for bar in range(BARS)]
    commands = [_segment(program, i, addresses[i], offsets[i]) for i in range(len(program.buffers))]
    entry = address(program.entry), program.first_words - 1, program.task_count
    body = struct.pack(f"<II{BARS}Q", hwx.PROGRAM_RECORD, 0, *table).ljust(0x808, b"\0")
    records = [_record(body + struct.pack("<QII", *entry))]
    labels: set[bytes] = set()
    for direction, tensors in ((hwx.INPUT, program.inputs), (hwx.OUTPUT, program.outputs)):
        for tensor in tensors:
            label = tensor.name.encode(errors="replace").replace(b"\0", b"?") or b"?"
            while label in labels:
                label += b"@output"
            labels.add(label)
            binding = struct.pack("<IIQ", _BINDING_NAME_AT, 0, table[tensor.bar])
            commands.append(_command(hwx.NEW_BINDING, binding + label + b"\0"))
            records.append(_tensor_record(tensor, direction, label))
    note = _command(hwx.NOTE, struct.pack("<16sQQ", hwx.NOTE_OWNER, offsets[-1], note_bytes))
    commands += [*records, note]
    kind = hwx.MAGIC, hwx.CPU_TYPE, hwx.H13_SUBTYPE, hwx.EXECUTABLE
    header = struct.pack("<8I", *kind, len(commands), sum(map(len, commands)), hwx.FLAGS, 0)
    return b"".join([header, *commands])


def _command(kind: int, body: bytes) -> bytes:
    size = round_up(8 + len(body), 8)
    return (struct.pack("<II", kind, size) + body).ljust(size, b"\0")


def _record(body: bytes) -> bytes:
    """A Mach-O thread command, whose second word counts the words after it."""
    count = round_up(len(body), 8) // 4 - 2
    return _command(hwx.RECORD, body[:4] + struct.pack("<I", count) + body[8:])


def _tensor_record(tensor: Tensor, direction: int, label: bytes) -> bytes:
    if len(tensor.layout) != 4:
        raise InputError(f"tensor {tensor.name!r} must be laid out along four axes")
    record = bytearray(_TENSOR_NAME_AT)
    struct.pack_into("<I8xI", record, 8, hwx.TENSOR_RECORD, direction)
    struct.pack_into("<5I", record, 0x24, _ELEMENT_TYPES[tensor.width], *tensor.layout)
    struct.pack_into("<4Q", record, 0x50, *tensor.strides)
    struct.pack_into("<I", record, 0x7C, _TENSOR_NAME_AT)
    return _record(bytes(record[8:]) + label + b"\0")


def _segment(program: Program, index: int, address: int, offset: int) -> bytes:
    buffer, (name, protection, sections) = program.buffers[index], _role(program, index)
    offset *= bool(buffer.data)
    extents = address, buffer.size, offset, len(buffer.data)
    body = struct.pack("<16s4Q4I", name, *extents, protection, protection, len(sections), 0)
    for section, first, end in sections:
        stored_at = offset and offset + first
        body += struct.pack("<16s16sQQI28x", section, name, address + first, end - first, stored_at)
    return _command(hwx.SEGMENT, body)


def _role(program: Program, index: int) -> tuple[bytes, int, list[Section]]:
    """A buffer's segment name, protection and sections."""
    buffer = program.buffers[index]
    if index == program.entry.buffer:
        constants, end = program.bars.get(CONSTANTS_BAR), len(buffer.data)
        split = constants.offset if constants and constants.buffer == index else end
        sections = [(b"__text", 0, split), (b"__const", split, max(split, end))]
        return b"__TEXT", _READ | _EXECUTE, sections
    if any(program.bars[x.bar].buffer == index for x in program.outputs):
        return b"__FVMLIB", _WRITE, [(b"__data", 0, buffer.size)]
    if any(program.bars[x.bar].buffer == index for x in program.inputs):
        return b"__FVMLIB", _READ, [(b"__const", 0, buffer.size)]
    if buffer.data:
        return b"__KERN_0", _READ, [(b"__kern_0", 0, len(buffer.data))]
    return b"__DATA", _READ | _WRITE, [(b"__bss", 0, buffer.size)]
