"""How a task for the cores is shared among them, and cut into bands whose inputs fit in L2."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from openane.compiler.limits import LONGEST_AXIS, largest_extents
from openane.isa.coefficients import has_blocks, step_slots, stored_steps, weight_bytes
from openane.isa.config import LANE_ROWS, ROW_VALUES, TILE_ROWS, Config
from openane.isa.task import CORES, Element, Place, Task
from openane.isa.views import View, is_transposed, operands, stored_shape, view_fields, view_of
from openane.timing.cycles import step_cycles


@dataclass(frozen=True)
class Tiling:
    """`task`, of any size, in bands of `rows` by `columns` outputs.

    Each band first copies its input to L2 address `keep`, unless that is None. A `partner` is the
    planar task that it is chained to.
    """

    task: Task
    partner: Task | None
    rows: int
    columns: int
    keep: int | None = None

    def bands(self) -> Iterator[list[Task]]:
        """For each, one task or a chained pair."""
        task, partner = self.task, self.partner
        for y, x in product(range(0, task.hout, self.rows), range(0, task.wout, self.columns)):
            size = min(self.rows, task.hout - y), min(self.columns, task.wout - x)
            tasks = [self._kept(_band(task, y, x, *size))]
            if partner:
                tasks.insert(task.feeds_chain, _band(partner, y, x, *size))
            yield tasks

    def _kept(self, band: Task) -> Task:
        if self.keep is None:
            return band
        plane, planes = 2 * band.hin * band.win, stored_shape(band, "source1")[1]
        group, channel = planes * plane * (band.groups > 1), plane * (planes > 1)
        kept = View(None, self.keep, group, channel, 2 * band.win)
        fields: dict[str, Any] = view_fields("source1", view_of(band, "source1"), keep=kept)
        return replace(band, **fields)


def moved(task: Task, shifts: Sequence[int], **fields: Any) -> Task:
    """With each operand so many bytes further on."""
    for operand, shift in zip(operands(task), shifts, strict=True):
        place = getattr(task, f"{operand}_place")
        if place != Place.CHAIN:
            name = f"{operand}_l2_base" if place == Place.L2 else f"{operand}_offset"
            fields[name] = getattr(task, name) + shift
    return replace(task, **fields)


def _band(task: Task, y: int, x: int, hout: int, wout: int) -> Task:
    top, hin, py = inputs_of(y, hout, task.sy, task.kh, task.py, task.hin)
    left, win, px = inputs_of(x, wout, task.sx, task.kw, task.px, task.win)
    shifts = []
    for operand in operands(task):
        view = view_of(task, operand)
        column = view.channel if is_transposed(task, operand) else 2 * view.interleave
        column *= not getattr(task, f"{operand}_broadcast_w", 0)
        down, across = (y * task.oy, x * task.ox) if operand == "result" else (top, left)
        shifts.append(down * view.row + across * column)
    return moved(task, shifts, hin=hin, win=win, hout=hout, wout=wout, py=py, px=px)


def inputs_of(
    first: int, count: int, stride: int, taps: int, padding: int, size: int
) -> tuple[int, int, int]:
    """The first input that some outputs read, how many they read, and the padding before those."""
    start = first * stride - padding
    end = min(size, start + (count - 1) * stride + taps)
    return max(start, 0), end - max(start, 0), max(-start, 0)


def best_tiling(
    task: Task,
    partner: Task | None,
    spare_l2: range,
    config: Config,
    *,
    keep_split: bool = False,
    density: float = 1.0,
) -> Tiling:
    """The fastest of the candidates. `keep_split` leaves the split of channels as it is.

    `density` is the share of the weights that a sparse stream keeps.
    """
    if not (task.is_neural or task.pools):
        return next(_tilings(task, None, spare_l2, config))
    splits = [task] if keep_split or task.pools else _splits(task, config)
    candidates = [
        tiling for split in splits for tiling in _tilings(split, partner, spare_l2, config)
    ]
    return min(candidates, key=lambda tiling: tiling_cycles(tiling, config, density))


def best_split(task: Task, config: Config, copy_cycles: Callable[[Task], float]) -> Task:
    """The task with its fastest `active_ne` and `ocg`, supposing that its tensors are in L2.

    `copy_cycles` is the cost of first putting the weights in order for a split.
    """

    def cycles(split: Task) -> float:
        near = replace(split, source1_place=Place.L2, result_place=Place.L2)
        near = replace(near, kernel_place=int(config.l2_kernels))
        tiling = next(_tilings(near, None, range(0), config))
        return tiling_cycles(tiling, config) + copy_cycles(split)

    return min(_splits(task, config), key=cycles)


def tiling_cycles(tiling: Tiling, config: Config, density: float = 1.0) -> float:
    """The cycle model's estimate for the first band, times the number of bands."""
    task, tasks = tiling.task, next(tiling.bands())
    band = tasks[place := int(task.reads_chain)]
    if task.sparse or _is_expanded(task):  # the model takes the streams' size from the descriptor
        channels, taps = task.groups * task.cout, task.summed_planes * task.kh * task.kw
        slots = step_slots(task, 1 << task.ocg) * channels >> task.ocg
        size = slots * stored_steps(task) // 8 + round(2 * channels * taps * density)
        size = size if task.sparse else channels * weight_bytes(task, 1 << task.ocg) >> task.ocg
        tasks[place] = replace(
            band, kernel_enable=(1,) * CORES, kernel_size=(size // CORES,) * CORES
        )
    # The last bands are smaller, but not in proportion cheaper: count them half of the way.
    whole = -(-task.hout // band.hout) * -(-task.wout // band.wout)
    share = task.hout * task.wout / (band.hout * band.wout)
    return step_cycles(tasks, config) * (whole + share) / 2


def _is_expanded(task: Task) -> bool:
    """Whether the cores turn its stored weights into fp16."""
    return bool(task.palette or (task.kernel_type == Element.INT8 and not task.int8_mode))


def _splits(task: Task, config: Config) -> Iterator[Task]:
    """Ways to split the channels among the cores. Ties go to the first."""
    most = (min(config.cores, task.cout) - 1).bit_length()
    if not task.convolves:
        yield replace(task, active_ne=most)
        return
    # Stride padding is all zeros, which the sparse form leaves out, as Apple's compiler does.
    is_padded = task.kh % task.sy or task.kw % task.sx
    may_be_sparse = is_padded and not task.sparse and not _is_expanded(task)
    for active_ne in reversed(range(most + 1)):
        per_core = -(-task.cout >> active_ne)
        for ocg in reversed(range((min(per_core, LANE_ROWS) - 1).bit_length() + 1)):
            split = _with_ocg(replace(task, active_ne=active_ne), ocg)
            yield split
            if may_be_sparse:
                yield replace(split, sparse=1)
        if per_core >= LANE_ROWS or task.unicast:
            break  # with fewer cores, lanes would only stand idle


def _with_ocg(task: Task, ocg: int) -> Task:
    """A block must keep its steps and a multiple of eight weights, or else nothing changes."""
    if not has_blocks(task):
        return replace(task, ocg=ocg)
    length, rest = divmod(task.block_octets << ocg, 1 << task.ocg)
    return task if rest else replace(task, ocg=ocg, block_octets=length)


def _tilings(task: Task, partner: Task | None, spare_l2: range, config: Config) -> Iterator[Tiling]:
    *_, most_rows, most_columns = (LONGEST_AXIS,) * 2 if task.reduces else largest_extents(config)

    def outputs(
        inputs: int, most: int, size: int, whole: int, stride: int, taps: int, tile: int
    ) -> int:
        """How many outputs so many inputs serve, in whole tiles where there are several."""
        inputs, most = min(inputs, most), most >> (task.phases > 1 and config.compact)
        if size <= inputs and whole <= most:
            return whole
        count = min((inputs - taps) // stride + 1, whole, most)
        return count - count % tile if count > tile else count

    def rows(inputs: int) -> int:
        return outputs(inputs, most_rows, task.hin, task.hout, task.sy, task.kh, TILE_ROWS)

    def columns(inputs: int) -> int:
        return outputs(inputs, most_columns, task.win, task.wout, task.sx, task.kw, ROW_VALUES)

    yield Tiling(task, partner, rows(task.hin), columns(task.win))
    if task.source1_place == Place.MEMORY:
        positions = len(spare_l2) // (2 * task.groups * stored_shape(task, "source1")[1])
        fewest_rows = min(task.hin, (TILE_ROWS - 1) * task.sy + task.kh)
        width = min(task.win, positions // fewest_rows)
        if width and columns(width) >= min(task.wout, ROW_VALUES):
            yield Tiling(task, partner, rows(positions // width), columns(width), spare_l2.start)
