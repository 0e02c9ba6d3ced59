"""Reading .hwx files: Mach-O containers that Apple's compiler writes for the H13 (M1)."""

import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from openane.formats.file_map import FileMap
from openane.formats.migration import from_format_1
from openane.isa.errors import InputError
from openane.isa.extensions import EXTENSIONS
from openane.isa.program import Buffer, Pointer, Program, Tensor
from openane.isa.registers import BARS, PROGRAM_FORMAT

MAGIC = 0xBEEFFACE
CPU_TYPE, H13_SUBTYPE = 0x80, 4
HEADER_BYTES = 32
SEGMENT, RECORD, BINDING, NEW_BINDING, NOTE = 0x19, 0x04, 0x06, 0x40, 0x31
SYMBOLS, COMPILER = 0x02, 0x08
PROGRAM_RECORD, TENSOR_RECORD = 1, 3
INPUT, OUTPUT = 1, 2
ELEMENT_TYPES = {5: "float16", 3: "bool"}
EXECUTABLE, FLAGS = 2, 0x200000
NOTE_OWNER, NOTE_FORMAT = b"openane", PROGRAM_FORMAT
"""Our compiler adds a Mach-O note: JSON with the model's names, shapes and types, the extensions
that the program declares, and `Program.notes`. Its format is that of the whole program."""
_ENTRY_AT, _COUNTS_AT = 0x810, 0x818
_UNKNOWN_TENSOR_WORDS: dict[int, tuple[int, ...]] = {
    0x10: (0, 3),
    0x38: (0, 1),
    **dict.fromkeys(range(0x3C, 0x50, 4), (0,)),
    0x78: (0, 1),
}
"""Words beside the shape and the strides, such as a depth might be, and what each holds in known
files. The record's other words point to names, or repeat the size."""
_UNKNOWN_PROGRAM_WORDS: dict[int, tuple[int, ...]] = {
    **dict.fromkeys(range(0x820, 0x83C, 4), (0,)),
    0x824: (0, 0xFFFF),
}
"""Likewise. The words after these differ between known files, which all run without them."""


@dataclass(frozen=True)
class _Command:
    kind: int
    position: int
    data: bytes

    @property
    def record(self) -> int | None:
        """Which kind of record it is, if it is one."""
        return _unpack("I", self.data, 8)[0] if self.kind == RECORD else None


@dataclass(frozen=True)
class _Segment:
    """`stored` is where its bytes are in the file."""

    name: str
    address: int
    size: int
    stored: range


def is_hwx(contents: bytes) -> bool:
    return contents[:4] == MAGIC.to_bytes(4, "little")


def map_hwx(contents: bytes) -> FileMap:
    """Where things are in a .hwx file, even in one that `read_hwx` refuses."""
    commands = list(_commands(contents))
    segments, record = _segments(commands, contents), _program_record(commands)
    entry, last_word, task_count = _unpack("QII", record.data, _ENTRY_AT)

    def stored_from(address: int) -> range:
        found = (x.stored[address - x.address :] for x in segments if address >= x.address)
        return next(filter(None, found), range(0))

    table = enumerate(_unpack(f"{BARS}Q", record.data, 0x10))
    bars = {bar: stored_from(address) for bar, address in table if address}
    return FileMap(stored_from(entry), last_word + 1, task_count, bars)


def recount_hwx(contents: bytearray, first_words: int, task_count: int) -> None:
    position = _program_record(list(_commands(bytes(contents)))).position
    struct.pack_into("<II", contents, position + _COUNTS_AT, first_words - 1, task_count)


def declared_in_hwx(contents: bytes) -> list[str]:
    """Those of our extensions that the file's note names, as far as it can be read."""
    try:
        declared = json.loads(_notes(list(_commands(contents)), contents)[0])["extensions"]
        return [each.name for each in EXTENSIONS if each.name in list(declared)]
    except (InputError, LookupError, RecursionError, TypeError, ValueError):
        return []


def read_hwx(contents: bytes) -> Program:
    """The program in a .hwx file. Only segments that it can address become buffers."""
    commands = list(_commands(contents))
    segments, record = _segments(commands, contents), _program_record(commands).data
    _refuse_unknown(contents, commands, record)
    table = _unpack(f"{BARS}Q", record, 0x10)
    entry, last_word, task_count = _unpack("QII", record, _ENTRY_AT)
    buffers: dict[int, int] = {}

    def locate(address: int, what: str) -> Pointer:
        found = [i for i, each in enumerate(segments) if 0 <= address - each.address < each.size]
        if len(found) != 1:
            where = "more than one segment" if found else "no segment"
            raise InputError(f"{what} points to {address:#x}, which is in {where}")
        offset = address - segments[found[0]].address
        return Pointer(buffers.setdefault(found[0], len(buffers)), offset)

    start = locate(entry, "the program record")
    bars = {bar: locate(address, f"BAR {bar}") for bar, address in enumerate(table) if address}
    bindings = _bindings(commands)
    tensors = [_tensor(x.data, bindings, table) for x in commands if x.record == TENSOR_RECORD]
    if lone := sorted(bindings.keys() - {tensor.name for _, tensor in tensors}):
        raise InputError(f"tensor {lone[0]!r} is bound to an address, but has no record")
    program = Program(
        buffers=tuple(_buffer(segments[index], contents) for index in buffers),
        bars=bars,
        entry=start,
        first_words=last_word + 1,
        task_count=task_count,
        inputs=tuple(tensor for direction, tensor in tensors if direction == INPUT),
        outputs=tuple(tensor for direction, tensor in tensors if direction == OUTPUT),
        extensions=frozenset(),
    )
    notes = _notes(commands, contents)
    if len(notes) > 1:
        raise InputError(f"it has {len(notes)} notes of names and shapes instead of one")
    return _with_note(program, notes[0]) if notes else program


def _refuse_unknown(contents: bytes, commands: list[_Command], program_record: bytes) -> None:
    total, flags = _unpack("IQ", contents, 20)
    if flags != FLAGS:
        raise InputError(f"its header has the flags {flags:#x}; only {FLAGS:#x} is decoded")
    if (used := sum(len(each.data) for each in commands)) != total:
        raise InputError(f"its load commands take {used:,} bytes, but its header says {total:,}")
    for number, each in enumerate(commands):
        if each.kind not in (SEGMENT, RECORD, BINDING, NEW_BINDING, NOTE, SYMBOLS, COMPILER):
            raise InputError(f"load command {number} is of kind {each.kind:#x}, which is unknown")
        if each.record not in (None, PROGRAM_RECORD, TENSOR_RECORD):
            raise InputError(
                f"load command {number} is a record of kind {each.record}, which is unknown"
            )
    if any(program_record[0x10 + 8 * BARS : _ENTRY_AT]):
        raise InputError(f"its program record has more than the engine's {BARS} BARs")
    _check_words("the program", program_record, _UNKNOWN_PROGRAM_WORDS)


def _check_words(owner: str, record: bytes, known: dict[int, tuple[int, ...]]) -> None:
    for offset, values in known.items():
        if (word := int.from_bytes(record[offset : offset + 4], "little")) not in values:
            raise InputError(
                f"{owner} has {word} at {offset:#x} of its record, whose meaning is unknown"
            )


def _program_record(commands: list[_Command]) -> _Command:
    found = [each for each in commands if each.record == PROGRAM_RECORD]
    if len(found) != 1:
        raise InputError(f"it has {len(found)} program records instead of one")
    return found[0]


def _bindings(commands: list[_Command]) -> dict[str, int]:
    bindings: dict[str, int] = {}
    for each in commands:
        if each.kind in (BINDING, NEW_BINDING):
            name = _name(each.data, 8)
            version, address = _unpack("II" if each.kind == BINDING else "IQ", each.data, 0xC)
            if version:
                raise InputError(
                    f"tensor {name!r} has {version} at 0xc of its binding, whose meaning is unknown"
                )
            if bindings.setdefault(name, address) != address:
                raise InputError(f"tensor {name!r} is bound to two addresses")
    return bindings


def _notes(commands: list[_Command], contents: bytes) -> list[bytes]:
    ours = (x for x in commands if x.kind == NOTE and x.data[8:24].rstrip(b"\0") == NOTE_OWNER)
    places = (_unpack("QQ", each.data, 24) for each in ours)
    return [contents[offset : offset + size] for offset, size in places]


def _with_note(program: Program, text: bytes) -> Program:
    try:
        note = json.loads(text)
        if note["format"] not in (1, NOTE_FORMAT):
            raise InputError(
                f"its notes have format {note['format']!r}; this release reads 1 and {NOTE_FORMAT}"
            )
        notes = dict(note["notes"])
        declared = [] if note["format"] == 1 else note["extensions"]
        if list(map(str, declared)) != declared:
            raise ValueError
        layers = notes.get("layers", [])
        if len(layers) not in (0, program.task_count) or list(map(str, layers)) != layers:
            raise ValueError
        inputs, outputs = (
            tuple(_as_noted(*pair) for pair in zip(getattr(program, x), note[x], strict=True))
            for x in ("inputs", "outputs")
        )
    except (LookupError, RecursionError, TypeError, ValueError):
        raise InputError("its notes of names and shapes are damaged or truncated") from None
    if unknown := sorted(set(declared) - {each.name for each in EXTENSIONS}):
        raise InputError(f"it declares the extension {unknown[0]!r}, which this release lacks")
    program = replace(
        program, inputs=inputs, outputs=outputs, notes=notes, extensions=frozenset(declared)
    )
    return from_format_1(program) if note["format"] == 1 else program


def _as_noted(stored: Tensor, entry: Any) -> Tensor:
    """With the model's own name, shape and type, which must describe the same bytes."""
    name, shape = entry["name"], tuple(entry["shape"])
    x = replace(stored, name=name, shape=shape, dtype=entry.get("dtype", stored.dtype))
    is_shape = all(type(size) is int and size > 0 for size in x.shape) and len(x.shape) < 64
    fits = is_shape and x.width == stored.width and x.digits * prod(x.shape) == prod(x.layout)
    if not fits or not isinstance(x.name, str):
        raise ValueError
    return x


def _commands(contents: bytes) -> Iterator[_Command]:
    if not is_hwx(contents):
        raise InputError("it is not a .hwx file")
    if len(contents) < HEADER_BYTES:
        raise InputError("it is truncated inside its header")
    cpu_type, subtype, file_type, count, total = _unpack("5I", contents, 4)
    if (cpu_type, subtype) != (CPU_TYPE, H13_SUBTYPE):
        raise InputError(
            f"it was compiled for another chip (CPU type {cpu_type:#x}, subtype {subtype}); "
            f"only the M1's engine (H13, subtype {H13_SUBTYPE}) is implemented"
        )
    if file_type != EXECUTABLE:
        raise InputError(f"its file type is {file_type}, and a program's is {EXECUTABLE}")
    position, end = HEADER_BYTES, HEADER_BYTES + total
    if end > len(contents):
        raise InputError("it is truncated inside its load commands")
    for number in range(count):
        kind, size = _unpack("II", contents, position) if position + 8 <= end else (0, 0)
        if size < 8 or position + size > end:
            raise InputError(f"load command {number} has an impossible size")
        yield _Command(kind, position, contents[position : position + size])
        position += size


def _segments(commands: list[_Command], contents: bytes) -> list[_Segment]:
    segments = []
    for command in (each.data for each in commands if each.kind == SEGMENT):
        name, address, size, offset, stored = _unpack("16s4Q", command, 8)
        label = name.rstrip(b"\0").decode("latin-1")
        if stored and offset + stored > len(contents):
            raise InputError(f"it is truncated: segment {label!r} ends past the end of the file")
        segments.append(_Segment(label, address, size, range(offset, offset + stored)))
    return segments


def _buffer(segment: _Segment, contents: bytes) -> Buffer:
    if len(segment.stored) > segment.size:
        raise InputError(f"segment {segment.name!r} stores more than its {segment.size:,} bytes")
    return Buffer(segment.size, contents[segment.stored.start : segment.stored.stop])


def _tensor(record: bytes, bindings: dict[str, int], table: tuple[int, ...]) -> tuple[int, Tensor]:
    name = _name(record, 0x7C)
    direction, element = _unpack("I", record, 0x14)[0], _unpack("I", record, 0x24)[0]
    if direction not in (INPUT, OUTPUT):
        raise InputError(f"tensor {name!r} is neither an input nor an output")
    if element not in ELEMENT_TYPES:
        known = " and ".join(f"{number} ({dtype})" for number, dtype in ELEMENT_TYPES.items())
        raise InputError(f"tensor {name!r} has element type {element}; only {known} are decoded")
    _check_words(f"tensor {name!r}", record, _UNKNOWN_TENSOR_WORDS)
    if not bindings.get(name) or bindings[name] not in table:
        raise InputError(f"tensor {name!r} is bound to no BAR")
    shape, strides = _unpack("4I", record, 0x28), _unpack("4Q", record, 0x50)
    bar = table.index(bindings[name])
    return direction, Tensor(name, bar, shape, shape, strides, ELEMENT_TYPES[element])


def _name(command: bytes, pointer_offset: int) -> str:
    """The NUL-terminated string whose offset is stored at `pointer_offset`."""
    name = command[_unpack("I", command, pointer_offset)[0] :].partition(b"\0")[0]
    if not name:
        raise InputError("a tensor has no name")
    return name.decode(errors="replace")


def _unpack(layout: str, command: bytes, offset: int) -> tuple[Any, ...]:
    try:
        return struct.unpack_from(f"<{layout}", command, offset)
    except struct.error:
        raise InputError("a load command is too short for its kind") from None
