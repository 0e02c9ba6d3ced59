"""The message for a model that cannot be compiled."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from openane.isa.text import printable

_NAMED, _REASONS = 3, 3


@dataclass(frozen=True)
class Refusal:
    """`reads` and `writes` are the node's run-time tensors. `step` numbers the outermost node."""

    name: str
    kind: str
    reason: str
    step: int
    reads: Sequence[str] = ()
    writes: Sequence[str] = ()


def describe(refusals: Sequence[Refusal], read: Collection[str]) -> str:
    """A line for each operation and reason, and then how to compile the rest.

    `read` are the tensors that any node reads.
    """
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in refusals:
        groups[each.kind][each.reason].append(each.name)
    lines = [f"{len(refusals)} node{'s' * (len(refusals) > 1)} cannot be compiled:"]
    for kind, reasons in groups.items():
        listed = list(reasons.items())
        lines += [f"  {_some(names)} ({kind}): {reason}" for reason, names in listed[:_REASONS]]
        if others := [name for _, names in listed[_REASONS:] for name in names]:
            lines.append(f"  {_some(others)} ({kind}): for other reasons")
    ways = [
        f"what comes {side} with {' '.join(f'{flag} {name}' for name in names[:_NAMED])}"
        for side, flag, names in (
            ("before", "--to", refusals[0].reads),
            ("after", "--from", [name for name in refusals[-1].writes if name in read]),
        )
        if names
    ]
    if ways:
        lines.append(f"  You can compile {', or '.join(ways)}.")
    return "\n".join(map(printable, lines))


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + f" and {more:,} more" * (more > 0)
