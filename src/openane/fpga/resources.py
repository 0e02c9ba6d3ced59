"""What a design takes of an ECP5."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

NAMES = ("LUT4s", "flip-flops", "block RAMs", "DSP blocks")


class Resources(NamedTuple):
    luts: int
    flip_flops: int
    block_rams: int
    dsps: int

    @classmethod
    def of_cells(cls, counts: Mapping[str, int]) -> Self:
        """From Yosys's cells. Carry cells and LUT RAM count as the LUT4s that they occupy."""
        cells = Counter(counts)
        return cls(
            luts=cells["LUT4"] + 2 * cells["CCU2C"] + 6 * cells["TRELLIS_DPR16X4"],
            flip_flops=cells["TRELLIS_FF"],
            block_rams=cells["DP16KD"],
            dsps=cells["MULT18X18D"],
        )

    def by_name(self) -> dict[str, int]:
        return dict(zip(NAMES, self, strict=True))


ECP5_85F = Resources(luts=83_640, flip_flops=83_640, block_rams=208, dsps=156)


def excess(needed: Any, available: Any) -> str:
    """What is needed beyond what there is, in words. Both are named tuples of some `Resources`."""
    names, limits = dict(zip(Resources._fields, NAMES, strict=True)), available._asdict()
    return ", ".join(
        f"{count:,} {names[key]} of {limits[key]:,}"
        for key, count in needed._asdict().items()
        if count > limits[key]
    )
