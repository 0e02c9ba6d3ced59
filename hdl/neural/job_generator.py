"""Cuts a round of a task into jobs."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.kernel.memory import POINTER_BITS, padded
from openane.hdl.lib.bits import larger, log2, small_product, smaller
from openane.hdl.lib.block import Block
from openane.hdl.lib.loops import reorderable_loops
from openane.hdl.lib.signals import assign, named, parts_of, registered
from openane.hdl.lib.streams import fires
from openane.hdl.neural.chunker import CHUNK_FIELDS, Chunker
from openane.hdl.neural.jobs import JOB_FIELDS, Jobs
from openane.hdl.neural.plan import Plan, lanes_of_pass, long_cores_of_pass
from openane.isa.config import Config
from openane.isa.task import CORES


class _Walk(NamedTuple):
    """The registers that say which job of a pass is on offer, and if that is its first or last."""

    place: list[Signal]
    is_first: Signal
    is_last: Signal


class JobGenerator(Block):
    """After reset, go through groups, passes, channels of a pass and tiles, a job a cycle.

    In unicast every output channel has inputs of its own, so the cores of each cluster take turns.
    Each pass takes three more cycles to set up.

    Parameters
    ----------
    config
        Gives the cores, the size of KMem, and whether sums can be parked.

    Members
    -------
    task, round
        What to run.
    plan
        No job leaves before it is ready.
    jobs
        See `JOB_FIELDS`.
    done
        The last job has left.
    """

    task: In(TaskWires)
    round: In(shapes.CORE)
    plan: In(Plan)
    jobs: Out(Jobs)
    done: Out(1)

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        task, plan, cores = self.task, self.plan, self.config.cores
        job = self.job = parts_of(m, "job", self.jobs.p)
        widths = shapes.KeptBits.of(self.config)
        group = Signal(widths.group)
        first = Signal(widths.channel)  # the pass's first channel, for all the rounds
        # These are set up for each pass. `JOB_FIELDS` explains those that go into its jobs.
        lanes = Signal(shapes.CORE_CHANNELS, reset_less=True)
        all_long = Signal(shapes.CORE_COUNT, reset_less=True)  # long cores of all the rounds
        long_cores = Signal(widths.core_count, reset_less=True)
        slots = Signal(shapes.CORE_CHANNELS, reset_less=True)
        gap = Signal(JOB_FIELDS["gap"], reset_less=True)
        start = Signal(widths.channel + 1, reset_less=True)  # this round's first channel
        weights = Signal(widths.weights, reset_less=True)
        short_weights = Signal(widths.weights, reset_less=True)
        mine = Signal(signed(len(start) + 1), reset_less=True)  # channels from `start` on
        in_pass = Signal(widths.pass_channels, reset_less=True)  # of those, this pass's
        most = Signal(widths.pass_channels, reset_less=True)  # that a pass can take
        streaming = Signal(cores, reset_less=True)
        size = Signal(POINTER_BITS, reset_less=True)
        before_weights = Signal(len(lanes) + 2, reset_less=True)  # scales and biases in KMem
        too_large = Signal(reset_less=True)  # for KMem

        def next_pass() -> None:
            following = first + (lanes << task.active_ne)
            m.next = "PASS"
            with m.If(following < task.cout):
                m.d.sync += first.eq(following)
            with m.Else():
                m.d.sync += [first.eq(0), group.eq(group + 1)]
                with m.If(group + 1 == task.groups):
                    m.next = "DONE"

        phases = 1 << plan.phases_log2
        phased_lanes = named(m, "phased_lanes", (lanes << plan.phases_log2)[: len(lanes)])
        m.d.comb += assign(job, group=group, lanes=phased_lanes, long_cores=long_cores, size=size)
        m.d.comb += assign(job, slots=slots, gap=gap, weights=weights, short_weights=short_weights)
        m.d.comb += job.streaming.eq(streaming)
        sets_up = Signal()
        is_first_pass = named(m, "is_first_pass", (first == 0) & (group == 0))
        walk = self._walk(m, start, in_pass)
        opens_pass, is_last = self._divide_sums(m, walk, too_large, sets_up, is_first_pass)
        m.d.comb += job.starts_group.eq(opens_pass & (first == 0))

        is_uneven = named(m, "is_uneven", all_long != CORES)
        with m.FSM():
            with m.State("PASS"):  # how many channels each core takes
                left = named(m, "left", (task.cout - first)[: len(first)])
                m.d.sync += lanes.eq(lanes_of_pass(task, left))
                m.d.sync += all_long.eq(long_cores_of_pass(m, task, left))
                with m.If(plan.ready):
                    m.next = "DIVIDE"
            with m.State("DIVIDE"):  # which of them belong to this round's cores
                before = self.round * cores
                taken = small_product(lanes, self.round, in_logic=self.config.compact) * cores
                skipped = first + taken - larger(before - all_long, 0)
                m.d.sync += [start.eq(skipped), mine.eq(task.cout - skipped)]
                long_here = named(m, "long_here", smaller(larger(all_long - before, 0), cores))
                cores_log2 = smaller(task.active_ne, log2(cores))
                short_here = Mux(is_uneven, (1 << cores_log2) - long_here, 0)
                m.d.sync += [long_cores.eq(long_here), most.eq((lanes << cores_log2) - short_here)]
                least = Mux(task.sparse & ~task.format1_stream, Mux(task.small_source, 4, 2), 0)
                padded_slots = named(m, "padded_slots", larger(phased_lanes, least))
                m.d.sync += [slots.eq(padded_slots), weights.eq(plan.stored_steps * padded_slots)]
                spare = smaller(padded_slots - least, phases)
                m.d.sync += gap.eq(Mux(is_uneven, spare, 0))
                has_biases = task.bias_mode & plan.has_pass_data
                section = Mux(task.scale_mode | has_biases, padded(phased_lanes), 0)
                m.d.sync += before_weights.eq(section << (task.scale_mode & has_biases))
                m.next = "SIZE"
            with m.State("SIZE"):  # which cores have any, and how much of KMem the pass takes
                m.d.comb += sets_up.eq(1)
                share = named(m, "share", smaller(mine, most)[: len(most)])
                values = named(m, "values", padded(before_weights + weights))
                has_channels = (is_uneven | (self._times(lanes, n) < mine) for n in range(cores))
                is_active = (Const(index) >> task.active_ne == 0 for index in range(cores))
                left_out = Mux(gap == 0, 0, plan.stored_steps << gap[1:])
                m.d.sync += [
                    in_pass.eq(share << plan.phases_log2),
                    start.eq(start << plan.phases_log2),
                    streaming.eq(Cat(has_channels) & Cat(is_active)),
                    short_weights.eq(weights - left_out),
                    size.eq(values),
                    too_large.eq(values > self.config.kmem_bytes // 2),
                ]
                m.next = "JOBS"
                with m.If(mine <= 0):
                    next_pass()
                    # No later pass uses more cores than the first.
                    with m.If(first == 0):
                        m.next = "DONE"
            with m.State("JOBS"):
                m.d.comb += self.jobs.valid.eq(1)
                with m.If(self.jobs.ready & is_last):
                    next_pass()
            with m.State("DONE"):
                m.d.comb += self.done.eq(1)
        return m

    def _times(self, lanes: Signal, count: int) -> Any:
        return small_product(lanes, Const(count), in_logic=self.config.compact)

    def _walk(self, m: Module, start: Signal, in_pass: Signal) -> _Walk:
        """Go through the tiles and channels of a pass, which are `in_pass` from `start` on."""
        plan, job, step = self.plan, self.job, fires(self.jobs)
        widths = shapes.KeptBits.of(self.config)
        x = Signal(widths.column)
        y = Signal(widths.row)
        core = Signal(widths.core)
        along = Signal(widths.core_start)
        offset = Signal(shapes.CORE_CHANNEL)
        at_once, phases = 1 << plan.channel_bits, 1 << plan.phases_log2
        reach = named(m, "reach", (in_pass - offset)[: len(in_pass)])
        short_lanes = registered(m, "short_lanes", (job.lanes - phases)[: len(job.lanes)])
        together = named(m, "together", (1 << plan.clusters_log2)[: shapes.CORE.width])
        short_cores = smaller(larger(core + together - job.long_cores, 0), together).as_unsigned()
        distance = (job.lanes << plan.clusters_log2) - (short_cores << plan.phases_log2)
        distance = named(m, "distance", distance[: len(in_pass)])
        rest_idle = (core + together >= job.long_cores) & (job.short_channels == 0)
        tile_ends, channel_ends, is_last = reorderable_loops(
            m,
            step,
            [(x, plan.tile_width, plan.columns), (y, plan.tile_height, plan.rows)],
            [
                (along, distance, Mux(plan.takes_turns & ~rest_idle, reach, 0)),
                (offset, at_once, Mux(job.long_cores == 0, short_lanes, job.lanes), in_pass),
            ],
            plan.tiles_last,
        )
        with m.If(step & (tile_ends[-1] | plan.tiles_last)):
            m.d.sync += core.eq(Mux(channel_ends[0], 0, core + together))

        first_tile = named(m, "first_tile", (x == 0) & (y == 0))
        own_reach = smaller(distance, (reach - along)[: len(reach)])
        own_reach = own_reach if self.config.cluster_count > 1 else phases
        m.d.comb += assign(
            job,
            y=y,
            x=x,
            height=smaller(plan.tile_height, plan.rows - y) if self.config.tile_rows > 1 else 1,
            width=Mux(tile_ends[0], (plan.columns - x)[: len(job.width)], plan.tile_width),
            core=core,
            channel=start + along + offset,
            offset=offset,
            channels=smaller(at_once, job.lanes - offset),
            short_channels=smaller(at_once, larger(short_lanes - offset, 0)),
            reach=Mux(plan.takes_turns, own_reach, reach),
            working=Mux(plan.takes_turns, ((1 << together) - 1) << core, job.streaming),
            first_tile=first_tile | plan.tiles_last,
        )
        place = [x, y, offset]
        if self.config.flat_tiles:
            place.append(self._track_column(m, tile_ends[0]))
        return _Walk(place, named(m, "opens", first_tile & (along == 0) & (offset == 0)), is_last)

    def _track_column(self, m: Module, ends_plane: Any) -> Signal:
        """A flat tile's `x` modulo the real width, without dividing for each job."""
        width, tile = self.task.win, self.plan.tile_width
        stride = registered(m, "column_step", Mux(width > tile, tile, tile % width[: len(tile)]))
        column = Signal(shapes.COLUMN)
        moved = named(m, "moved", column + stride)
        with m.If(fires(self.jobs)):
            m.d.sync += column.eq(Mux(ends_plane, 0, Mux(moved >= width, moved - width, moved)))
        m.d.comb += self.job.column.eq(column)
        return column

    def _divide_sums(
        self, m: Module, walk: _Walk, too_large: Signal, sets_up: Signal, is_first_pass: Signal
    ) -> tuple[Any, Any]:
        """Say when coefficients come and go. Returns when a job is its pass's first, and last."""
        job = self.job
        starts_block: Any = 1
        ends_block: Any = 1
        if self.config.parking:
            m.submodules.chunker = chunker = Chunker(self.config)
            connect(m, flipped(self.plan), chunker.plan)
            m.d.comb += [
                *assign(chunker, sets_up=sets_up, is_first_pass=is_first_pass, slots=job.slots),
                *assign(chunker, too_large=too_large, step=fires(self.jobs), is_last=walk.is_last),
                *assign(job, **{name: chunker.chunk[name] for name in CHUNK_FIELDS}),
            ]
            starts_block, ends_block = chunker.starts_block, chunker.ends_block
            for counter in walk.place:
                saved = registered(m, f"saved_{counter.name}", counter, starts_block)
                with m.If(fires(self.jobs) & ends_block & job.parks):
                    m.d.sync += counter.eq(saved)
        releases = named(m, "releases", (walk.is_last | too_large) & ends_block)
        m.d.comb += [
            *assign(job, loads=(walk.is_first | too_large) & starts_block, rewinds=~walk.is_first),
            *assign(job, releases=releases, ends_pass=releases & ~job.parks),
        ]
        return walk.is_first, walk.is_last & ~job.parks
