"""Write docs/registers.md from the definitions in isa/: `python docs/make_registers.py`."""

import inspect
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from openane.isa import registers
from openane.isa.config import Config
from openane.isa.evidence import evidence_for
from openane.isa.files import write_file
from openane.isa.registers import BIT_FIELDS, TM, TQ, Cause, Counters, Extra, Waiting
from openane.isa.rules import LIMITS, RULES, Rule
from openane.isa.task import FIELDS, FIXED_BITS, HEADER, HINTS, PACKETS, Field

PAGE = Path(__file__).with_name("registers.md")
BLOCKS = {
    0x00000: "Common",
    0x04800: "L2",
    0x08800: "Planar engine",
    0x0C800: "Cores",
    0x13800: "Tile DMA, sources",
    0x17800: "Tile DMA, result",
    0x1F800: "Kernel DMA",
    HEADER: "Header",
}


def table(headings: str, rows: Iterable[Iterable[object]]) -> str:
    lines = [headings.split(", "), ["---"] * len(headings.split(", ")), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def comments(definition: type) -> dict[str, str]:
    """The comment beside each member, which is where `isa` documents it."""
    return dict(re.findall(r"^ +(\w+)\b.* = .*  # (.*)$", inspect.getsource(definition), re.M))


def register_table(kind: type[TM] | type[TQ] | type[Extra]) -> str:
    meaning = comments(kind)
    rows = []
    for register in kind:
        rows.append([f"{register:#05x}", register.name, "", meaning[register.name]])
        for name, bits in BIT_FIELDS.get(register, {}).items():
            rows.append(
                ["", f"`.{name}`", f"{bits.high}:" * (bits.width > 1) + str(bits.low), bits.doc]
            )
    return table("Offset, Name, Bits, Meaning", rows)


def field_row(field: Field) -> list[str]:
    place = (
        f"word {(field.address - HEADER) // 4}" if field.address >= HEADER else hex(field.address)
    )
    place += " + 4 per core" * (field.count > 1)
    bits = f"{field.low + field.width - 1}:" * (field.width > 1) + str(field.low)
    return [
        place,
        bits,
        f"`{field.name}`",
        field.doc + " (ignored)" * field.ignored + values_of(field),
        field.evidence,
    ]


def values_of(field: Field) -> str:
    name = getattr(field.kind, "__name__", None)
    return f"; see [{name}](#{name.lower()})" if name else ""


def value_tables() -> str:
    kinds = dict.fromkeys(x.kind for x in FIELDS.values() if isinstance(x.kind, type))
    sections = []
    for kind in kinds:
        users = ", ".join(f"`{x.name}`" for x in FIELDS.values() if x.kind is kind)
        rows = ([x.value, x.name, comments(kind)[x.name], evidence_for(x) or "ours"] for x in kind)
        values = table("Value, Name, Meaning, Evidence", rows)
        sections.append(f"#### {kind.__name__}\n\nOf {users}.\n\n{values}")
    return "\n\n".join(sections)


def hint_row(hint: Field) -> list[str]:
    place, bits, name, *_ = field_row(replace(hint, count=1))
    return [place + f" and {hint.count - 1} more" * (hint.count > 1), bits, name, hint.doc]


def field_tables() -> str:
    def block(field: Field) -> int:
        return max(first for first in BLOCKS if first <= field.address)

    return "\n\n".join(
        f"### {BLOCKS[first]}\n\n"
        + table("Register, Bits, Field, Meaning, Evidence", map(field_row, fields))
        for first, fields in groupby(FIELDS.values(), block)
    )


def rule_table(kind: str, rules: Iterable[Rule]) -> str:
    rows = ([number, f"`{rule.field}`", rule.demand] for number, rule in enumerate(rules))
    return table(f"{kind}, Field, Must", rows)


def reset_table() -> str:
    values, constants = registers.reset_values(Config()), registers.constant_registers(Config())
    names = {each: each.name for each in (*TM, *Extra)}
    names |= {registers.queue_register(0, each): f"Each queue's {each.name}" for each in TQ}
    rows = [
        [name, f"{values[offset]:#x}"]
        for offset, name in sorted(names.items())
        if offset in values and offset not in constants
    ]
    rows.append([", ".join(names[offset] for offset in constants), "What describes the build"])
    return table("Register, Reads", rows)


def render() -> str:
    counters, causes = comments(Counters).items(), comments(Cause)
    packets = ([BLOCKS[first], hex(first), count] for first, count in PACKETS.items())
    fixed = " and ".join(f"{address:#x} has {bits:#x} set" for address, bits in FIXED_BITS.items())
    waiting = ", ".join(f"{block.value} {block.name}" for block in Waiting)
    return f"""\
# Registers and task descriptors

`python docs/make_registers.py` writes this page from `isa/`. Registers have 32 bits, and offsets
are those of the Linux driver's window.

## Task Manager

The offsets, and the values that the driver writes, are measured on the M1. What is read back from
the event and error registers is [our extension](extensions.md), but for the healthy value.

{register_table(TM)}

## Task queues

Queue q of {registers.QUEUES} starts at {registers.TQ_BASE:#x} + {registers.TQ_STRIDE:#x} q.

{register_table(TQ)}

## Our own registers

{register_table(Extra)}

### Counters

The log holds {registers.LOG_DEPTH} records, one a task. The golden model fills the first two words.

{table("Word, Counter, Counts", ([n, f"`{k}`", text] for n, (k, text) in enumerate(counters)))}

### Faults

{table("ERROR1, Cause, Meaning", ([each.value, each.name, causes[each.name]] for each in Cause))}

The watchdog's detail is a sum of {waiting}.

## After a reset

Every register reads 0, but for these:

{reset_table()}

## Task descriptors

A descriptor is ten header words, an eleventh if `tde` is set, and then packets. A packet is one
word, with its count minus one in bits 31:26 and a register's address in bits 25:0, followed by
that many values. Registers that no packet writes are 0. Apple's compiler writes these packets:

{table("Block, First register, Count", packets)}

A field is *measured* if a run on an M1 shows its effect, *decoded* if Apple's programs use it and
give the right results with it, *reported* if only a source names it, and *guessed* if the programs
that set it allow another reading. Addresses and strides are in bytes. A bit that is neither in a
field nor in a [hint](#hints) must be 0, except that {fixed}, as in every known program.

{field_tables()}

### Values

A waveform shows these by name.

{value_tables()}

### Hints

These may have any value. They tell Apple's silicon how to tile, stage and schedule the work, and
every known program computes its function without them. Their meanings are reported. We leave most
at 0, which is reported to hang an M1.

{table("Register, Bits, Hint, Meaning", (hint_row(each) for each in HINTS.values()))}

### Rules

A task that breaks a rule is refused by the host, and stops the engine with `BAD_FIELD` and the
rule's number. Each rule applies only to tasks that use the field; `isa/rules.py` says which.
The rules are ours: they admit what is decoded, reported or [our extension](extensions.md).

{rule_table("Rule", RULES)}

### Limits

A [compact engine](architecture.md#compact-engines) asks these too, wherever a task uses the field.
It stops with `TOO_LARGE` and the limit's number.

{rule_table("Limit", LIMITS)}

## Sources

The register map and the launch sequence come from Eileen Yoon's Linux driver (github.com/eiln/ane)
and her m1n1 experiments. The fields were decoded from programs and notes published in
tinygrad/tinygrad, allbilly/ane, joshuaswarren/mil-hwx-compiler and freedomtan/coreml_to_ane_hwx.
"""


if __name__ == "__main__":
    write_file(PAGE, render())
