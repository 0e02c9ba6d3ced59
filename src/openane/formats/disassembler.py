"""A program file as a folder: a listing, its constants, and what is left of its container."""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from openane.formats.containers import open_with, parse
from openane.formats.dissection import Descriptor, Dissection
from openane.formats.listing import CONTAINER, FORMAT, LISTING, NO_EXTENSIONS, line
from openane.formats.spelling import (
    Word,
    header_layout,
    packet_layout,
    raw_layout,
    spelt,
    table_layout,
)
from openane.isa.descriptions import describe
from openane.isa.descriptor import HEADER_WORDS, split
from openane.isa.errors import InputError
from openane.isa.files import PathLike, atomic_path, check_outputs, make_folder
from openane.isa.program import CONSTANTS_BAR, STREAM_BAR, Program
from openane.isa.table_record import TABLE_HALFWORDS
from openane.isa.task import NEURAL_BLOCK, PACKETS, PLANAR_BLOCK, Task

_CHECKSUM = "a checksum: leave it as it is"
_BLOCKS = {
    0x1F800: "kernel DMA",
    0x00000: "common",
    0x13800: "source DMA",
    0x04800: "L2",
    PLANAR_BLOCK: "planar engine",
    NEURAL_BLOCK: "cores",
    0x17800: "result DMA",
}


@dataclass(frozen=True)
class Disassembled:
    """The names of the files, the number of tasks in the listing, and what is wrong with it."""

    files: list[str]
    tasks: int
    warnings: list[str]


def disassemble(path: PathLike, folder: PathLike, *, force: bool = False) -> Disassembled:
    """Write the files into `folder`. Only with `force` do they replace different ones."""
    parts = open_with(Dissection, path)
    program, warnings = try_loading(parts)
    constants = _constants(parts)
    files = {name: parts.read(place) for name, place in constants.items()}
    files[CONTAINER] = _rest(parts, constants.values())
    lines = _listing(parts, program, warnings, constants)
    files[LISTING] = "".join(f"{each}\n" for each in lines).encode()
    _write_all(Path(folder), files, path, force)
    return Disassembled(list(files), len(parts.descriptors), warnings)


def try_loading(parts: Dissection) -> tuple[Program | None, list[str]]:
    """The program if it loads, and sentences on why it does not or its chain ends early."""
    program, warnings = None, []
    try:
        program = parse(parts.contents)
    except InputError as error:
        warnings.append(f"This engine will not run it: {error}.")
    if parts.chain_flaw:
        found = f"{len(parts.descriptors):,} of its {parts.map.task_count:,} tasks"
        warnings.append(f"Its chain leads to {found}: {parts.chain_flaw}.")
    return program, warnings


def descriptor_sections(descriptor: bytes) -> Iterator[tuple[str, list[Word], tuple[int, ...]]]:
    """The kind, layout and values of the header, each packet, and any words that are neither."""
    header, packets = split(descriptor)
    if len(header) < HEADER_WORDS:
        yield "words", raw_layout(len(header)), header
    else:
        yield "header", header_layout(len(header)), header
    for packet in packets:
        if len(packet.values) < packet.size:
            yield "words", raw_layout(1 + len(packet.values)), (packet.word, *packet.values)
        else:
            yield f"packet {packet.first:#x}", packet_layout(packet.addresses), packet.values


def _constants(parts: Dissection) -> dict[str, range]:
    """Places that overlap neither each other nor a descriptor, by the name of their file."""
    found, end = {}, 0
    for bar, place in sorted(parts.shares().items(), key=lambda item: item[1].start):
        inside = (x.place.stop for x in parts.descriptors if x.place.start < place.stop)
        start = max([place.start, end, *inside])
        if bar != STREAM_BAR and start < place.stop:
            name = "constants.bin" if bar == CONSTANTS_BAR else f"constants_bar{bar}.bin"
            found[name], end = range(start, place.stop), place.stop
    return found


def _rest(parts: Dissection, constants: Iterable[range]) -> bytes:
    """The file with zeros for its descriptors, and its constants cut out."""
    rest = bytearray(parts.contents)
    for each in parts.descriptors:
        rest[each.place.start : each.place.stop] = bytes(len(each.place))
    for place in reversed(list(constants)):
        del rest[place.start : place.stop]
    return bytes(rest)


def _listing(
    parts: Dissection, program: Program | None, warnings: list[str], constants: dict[str, range]
) -> Iterator[str]:
    yield line(remark="A listing from `openane disassemble`. `openane assemble` reads it back.")
    yield from (line(remark=each) for each in warnings)
    for side, x in parts.tensors() or ():
        shape = f"{x.dtype} {x.layout}, byte strides {x.strides}"
        yield line(remark=f"BAR {x.bar} is the {side} '{x.name}': {shape}")
    yield from ("", "[program]", f"format = {FORMAT}", f"file_bytes = {len(parts.contents)}")
    yield f"task_count = {parts.map.task_count}"
    yield line(f"first_words = {parts.map.first_words}", "words in the first descriptor")
    checksum = zlib.crc32(parts.contents)
    yield line(f"original = {checksum:#010x}", _CHECKSUM)
    declared = ", ".join(parts.extensions) or NO_EXTENSIONS
    yield line(f"extensions = {declared}", "those of ours that the file declares")
    for name, place in constants.items():
        yield from ("", "[constants]", f"file = {name}", f"file_offset = {place.start:#x}")
        yield f"bytes = {len(place)}"
    listed: set[tuple[int, ...]] = set()
    for number, descriptor in enumerate(parts.descriptors):
        about = [program.layers[number], describe(program.tasks[number])] if program else []
        yield from ("", line(f"[task {number}]", ": ".join(filter(None, about))))
        yield from _task(parts, descriptor)
        yield from _tables(parts, number, descriptor.task, listed, checksum)
    yield from ("", "[end]")


def _task(parts: Dissection, descriptor: Descriptor) -> Iterator[str]:
    yield f"file_offset = {descriptor.place.start:#x}"
    for heading, layout, values in descriptor_sections(parts.read(descriptor.place)):
        kind, _, address = heading.partition(" ")
        if kind == "packet":
            blocks = (x for x, count in PACKETS.items() if 0 <= int(address, 0) - x < 4 * count)
            yield from ("", f"[packet {_BLOCKS.get(next(blocks, -1), 'unknown')}]")
            yield from (f"address = {address}", f"registers = {len(values)}")
        else:
            yield from ("", f"[{kind}]")
        yield from _fields(layout, values)


def _tables(
    parts: Dissection, number: int, task: Task, listed: set[tuple[int, ...]], checksum: int
) -> Iterator[str]:
    """Equal copies for several cores are one section, so that an edit reaches them all."""
    copies: dict[bytes, set[int]] = {}
    for core, place in parts.tables(task).items():
        copies.setdefault(parts.read(place), set()).add(task.kernel_offset[core])
    for record, offsets in copies.items():
        if (key := (task.kernel_bar, *sorted(offsets))) in listed:
            continue
        listed.add(key)
        yield from ("", line("[table]", f"first read by task {number}"), f"bar = {task.kernel_bar}")
        yield f"offsets = {', '.join(f'{each:#x}' for each in sorted(offsets))}"
        yield line(f"original = {zlib.crc32(record, checksum):#010x}", _CHECKSUM)
        yield from _fields(table_layout(), struct.unpack(f"<{TABLE_HALFWORDS}H", record))


def _fields(layout: list[Word], values: Iterable[int]) -> Iterator[str]:
    return (line(f"{part.name} = {text}", part.remark) for part, text in spelt(layout, values))


def _write_all(folder: Path, files: dict[str, bytes], source: PathLike, force: bool) -> None:
    is_new = not os.path.lexists(folder)
    make_folder(folder)
    try:
        check_outputs([folder / name for name in files], [source])
        for name, contents in files.items():
            if not force and os.path.lexists(folder / name) and not _holds(folder / name, contents):
                raise InputError(
                    f"{folder / name} exists and is different; choose another folder, "
                    "or replace it with --force"
                )
        with ExitStack() as renames:  # no file takes its place until all are written
            for name, contents in files.items():
                renames.enter_context(atomic_path(folder / name)).write_bytes(contents)
    finally:
        if is_new:
            with suppress(OSError):  # it is empty only after a failure
                folder.rmdir()


def _holds(path: Path, contents: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(contents) and path.read_bytes() == contents
