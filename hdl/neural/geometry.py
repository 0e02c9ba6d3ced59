"""How a task's outputs are laid over the lanes."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib.wiring import In, Out

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.lib.bits import ceil_shift, log2, smaller
from openane.hdl.lib.block import Block
from openane.hdl.lib.signals import assign, named, registered
from openane.hdl.neural.plan import Plan, Surroundings, phase_taps_of
from openane.hdl.neural.tile_search import TileSearch
from openane.isa import rules
from openane.isa.config import PACKED_PITCHES, Config
from openane.isa.task import Element, Place


class Geometry(Block):
    """After reset, split the lanes into channels and positions, and choose the tile's shape.

    A core takes up to eight channels at once, and its other lanes cover a tile of positions. No
    choice here changes a result.

    Parameters
    ----------
    config
        Gives the lanes, and the tiles that are built.

    Members
    -------
    task
        Steady from the cycle before the reset ends.
    surroundings
        What the other task of a chain and the tensors' layouts allow.
    plan
        Valid once `plan.ready` is high: a cycle for each candidate tile, and five to eight more.
    """

    task: In(TaskWires)
    surroundings: In(Surroundings)
    plan: Out(Plan)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, plan, config, by_plane = self.task, self.plan, self.config, self.surroundings.by_plane
        convolves = rules.convolving(task)
        derived = {
            "convolves": convolves,
            "has_pass_data": convolves | task.scale_mode,
            "takes_turns": task.unicast | by_plane,
            "phases_log2": task.ox[1] + task.oy[1],
            "summed_channels": Mux(
                task.unicast, task.unicast_cin, ceil_shift(task.cin, task.int8_mode)
            ),
            "phase_rows": ceil_shift(task.kh, task.sy[1]),
            "phase_columns": ceil_shift(task.kw, task.sx[1]),
        }
        if config.cluster_count > 1:
            most = smaller(task.active_ne, log2(config.cluster_count))
            derived["clusters_log2"] = Mux(convolves & task.unicast & ~by_plane, most, 0)
        if config.corner_turn:
            derived["channels_first"] = turns = self.surroundings.turns & ~by_plane
            derived["tiles_last"] = turns & ~convolves
        m.d.comb += assign(
            plan, **{name: registered(m, f"steady_{name}", x) for name, x in derived.items()}
        )

        upsamples = rules.upsampling(task)
        stored_taps = phase_taps_of(config, plan) << task.sx[1] << task.sy[1]
        stored_taps = registered(m, "steady_taps", stored_taps[: shapes.TAPS.width])
        stored_steps = Mux(plan.convolves, plan.summed_channels * stored_taps, 0)
        stored_steps = stored_steps[: shapes.KeptBits.of(config).steps]
        m.d.comb += [
            plan.window_rows.eq(task.kh + (upsamples & task.kh[0] & task.sy[1])),
            plan.window_columns.eq(task.kw + (upsamples & task.kw[0] & task.sx[1])),
            plan.stored_taps.eq(stored_taps),
            plan.stored_steps.eq(registered(m, "steady_steps", stored_steps, ~plan.ready)),
            *assign(plan, rows=task.hout, columns=task.wout),
            *assign(plan, source_rows=task.hin, source_columns=task.win),
        ]
        if config.compact:
            reach = (
                (plan.tile_width - 1)[: log2(config.lanes)] << task.sx[1]
            ) + plan.window_columns
            reach = reach[: log2(config.staged_values)]
            m.d.comb += plan.window_width.eq(registered(m, "steady_width", reach))
        packed_log2 = self._pack(m) if config.packs_channels else 0
        m.d.comb += plan.packed_log2.eq(Mux(plan.is_flat, 0, packed_log2))
        search = TileSearch(m, config, task, plan, packed_log2)
        search.run(self._flatten(m) if config.flat_tiles else None)
        return m

    def _pack(self, m: Module) -> Any:
        """Where a short row of one channel is followed by that of the next, one read has several.

        Apple's compiler lays small planes out so in L2.
        """
        task, staged = self.task, self.config.staged_values
        packed_log2 = Signal(3)
        is_raw = (task.source1_type == Element.FP16) | task.int8_mode
        is_pointwise = (self.plan.window_rows == 1) & (self.plan.window_columns == 1)
        is_inside = (task.px == 0) & ((task.wout - 1) << task.sx[1] < task.win) & ~task.replicates
        is_in_l2 = rules.among(task.source1_place, [Place.L2, Place.KEEP])
        with m.If(rules.convolving(task) & ~task.unicast & is_raw & is_pointwise):
            for pitch in PACKED_PITCHES:
                is_packed = (task.source1_l2_channel == 2 * pitch) & (task.win <= pitch)
                with m.If(is_inside & is_in_l2 & is_packed):
                    m.d.comb += packed_log2.eq(log2(staged // pitch))
        return registered(m, "steady_packed", packed_log2)

    def _flatten(self, m: Module) -> tuple[Any, Any, Any]:
        """Plan a flat tile. Returns whether one may be used, its plane and its halo."""
        task, plan = self.task, self.plan
        outputs = registered(m, "outputs", task.hout * task.wout)
        inputs = registered(m, "inputs", task.hin * task.win)
        halo = registered(m, "steady_halo", (task.kh - 1).as_unsigned() * task.win + task.kw - 1)
        is_one_row = (task.hin == 1) & (task.hout == 1) & (task.kh == 1) & (task.py == 0)
        is_one_row = named(m, "is_one_row", is_one_row)
        is_same = (task.win == task.wout) & (task.kw <= task.win)
        is_same &= (task.px < task.kw) & (task.py < task.kh)
        is_small = (inputs | outputs) >> shapes.COLUMN.width == 0
        is_plain = (task.sx == 1) & (task.sy == 1) & (plan.phases_log2 == 0) & ~task.replicates
        may_wrap = self.surroundings.rows_adjoin & is_same & is_small
        m.d.comb += [
            *assign(plan, halo=halo, wraps=plan.is_flat & ~is_one_row),
            plan.lead.eq(registered(m, "steady_lead", task.py * task.win + task.px)),
        ]
        with m.If(plan.is_flat):
            m.d.comb += assign(plan, rows=1, columns=outputs, source_rows=1, source_columns=inputs)
        allowed = plan.convolves & is_plain & (is_one_row | may_wrap)
        return registered(m, "may_flatten", allowed), outputs[: shapes.COLUMN.width], halo
