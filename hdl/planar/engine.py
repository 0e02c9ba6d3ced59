"""The planar engine: element-wise operations, pooling and reductions."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out, connect, flipped

from openane.hdl import shapes
from openane.hdl.control.task_wires import TaskWires
from openane.hdl.control.unit_status import Report
from openane.hdl.lib.bits import log2
from openane.hdl.lib.block import Block
from openane.hdl.lib.floats import fp32_parts
from openane.hdl.lib.lean import queue_for
from openane.hdl.lib.loops import tally
from openane.hdl.lib.pipeline import Settling, in_step
from openane.hdl.lib.signals import assign, named, registered, without_reset
from openane.hdl.lib.streams import Queue, decoupled, fires, forward, never_refuses
from openane.hdl.planar.batcher import Batcher
from openane.hdl.planar.combiner import WIDE, Combiner, Operands, Recipe, op_of
from openane.hdl.planar.final_stage import Ending, FinalStage
from openane.hdl.planar.pooler import Pooler
from openane.hdl.planar.reducer import Reducer
from openane.hdl.planar.scalar_pooler import ScalarPooler
from openane.hdl.planar.work import Work, WorkPlanner
from openane.hdl.tile.spans import SLOT_BITS, Span, join, results, source, span_bits
from openane.hdl.tile.vectors import values
from openane.isa import rules
from openane.isa.config import Config
from openane.isa.task import PlanarMode, Post, TaskType

CHUNKS_IN_FLIGHT = 32
RESULTS_IN_FLIGHT = 64
Tag = data.StructLayout({"count": SLOT_BITS + 1, "ends_plane": 1})


class PlanarEngine(Block):
    """After reset, run one task, on `result_width` neighbouring elements a cycle.

    It walks the result in storage order, or in a chain does the `work` that it is given.

    Parameters
    ----------
    config
        Gives the elements in a cycle, and in a span of a source.

    Members
    -------
    task, chained
        What to run, and whether in a chain. Both are steady from the cycle before the reset ends.
    turns, channels_first
        See `WorkPlanner`.
    span_limit
        Most elements in a span of `work`.
    work, work_ends
        In a chain: spans to compute, and that no more will come.
    sources
        The rows of source 1 and source 2.
    results
        Spans of up to `result_width` elements, or one element for each reduced plane.
    report
        What it is doing, and when it is done.
    """

    def __init__(self, config: Config) -> None:
        self.config, self.width = config, config.result_width
        super().__init__(
            {
                "task": In(TaskWires),
                "chained": In(1),
                "turns": In(1),
                "channels_first": In(1),
                "span_limit": Out(shapes.TILE_WIDTH),
                "work": In(stream.Signature(Work)),
                "work_ends": In(1),
                "sources": Out(source(config)).array(2),
                "results": Out(results(self.width)),
                "report": Out(Report),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        reduces = registered(m, "reduces", rules.reducing(self.task))
        m.submodules.planner = planner = WorkPlanner(self.config)
        depth = RESULTS_IN_FLIGHT << self.config.compact  # so that it is block RAM, and not logic
        m.submodules.spans = spans = queue_for(self.config, Span, depth, span_bits(self.config))
        connect(m, flipped(self.task), planner.task)
        connect(m, flipped(self.work), planner.given)
        m.d.comb += assign(planner, chained=self.chained, given_ends=self.work_ends)
        m.d.comb += assign(planner, turns=self.turns, channels_first=self.channels_first)
        m.d.comb += self.span_limit.eq(planner.span_limit)
        first, second = self._pooled(m), self.sources[1]
        m.d.comb += assign(first.spans, valid=planner.source1.valid, payload=planner.source1.p.span)
        m.d.comb += planner.source1.ready.eq(first.spans.ready)
        self._request_second(m, planner.source2)

        chunks = self._chunks(m, planner.lanes, spans.i, reduces)
        operands = self._slice(m, chunks, first.rows, second.rows)
        constants = self._constants(m, planner.lanes.valid)
        batcher = Batcher(self.width) if self.config.wide_paths else None
        vectors = self._compute(m, chunks, operands, reduces, constants, batcher)
        unfinished = Signal(range(depth + 2))
        tally(m, unfinished, fires(spans.i), fires(spans.o))
        m.d.comb += [
            self.results.valid.eq(vectors.valid),
            *assign(self.results.p, values=vectors.payload, span=spans.o.payload),
            vectors.ready.eq(self.results.ready),
            spans.o.ready.eq(fires(self.results)),
            self.report.done.eq(planner.done & (unfinished == 0)),
            self.report.computes.eq(fires(chunks)),
            self.report.lacks_input.eq(chunks.valid & ~operands.valid),
            self.report.progress.eq(fires(self.sources[0].rows)),
        ]
        if batcher:
            with m.If(reduces):
                m.d.comb += [
                    batcher.leaves.eq(fires(self.results)),
                    self.results.p.span.slot.eq(batcher.slot),
                    vectors.ready.eq(self.results.ready & batcher.ends_batch),
                ]
        return m

    def _pooled(self, m: Module) -> Any:
        """Source 1, through the pooler if the task pools."""
        kind = ScalarPooler if self.config.compact else Pooler
        m.submodules.pooler = pooler = kind(self.config)
        connect(m, flipped(self.task), pooler.task)
        first = source(self.config).create()
        port = self.sources[0]
        m.d.comb += pooler.pooled.spans.payload.eq(first.spans.payload)
        m.d.comb += pooler.source.rows.payload.eq(port.rows.payload)
        with m.If(registered(m, "pools", rules.pooling(self.task))):
            join(m, first, pooler.pooled)
            join(m, pooler.source, port)
        with m.Else():
            join(m, first, port)
        return first

    def _request_second(self, m: Module, wanted: Any) -> None:
        """For offset and gain, each span needs both rows of source 2."""
        span, asked = wanted.p.span, self.sources[1].spans
        has_second = registered(m, "asks_second", rules.two_sources(self.task))
        has_gain = registered(m, "asks_gain", self.task.task_type == TaskType.OFFSET_GAIN)
        wants_gain = Signal()
        m.d.sync += wants_gain.eq(wants_gain ^ fires(asked))
        m.d.comb += [
            *assign(asked, valid=wanted.valid & has_second, payload=span),
            asked.p.y.eq(Mux(has_gain, wants_gain, span.y)),
            wanted.ready.eq(~has_second | (asked.ready & (~has_gain | wants_gain))),
        ]

    def _chunks(self, m: Module, work: Any, spans: Any, reduces: Signal) -> Any:
        """Cut each span into the parts that the lanes take, and name each result in `spans`."""
        span = work.p.span
        part = Signal(range(self.config.tile_values // self.width))
        before = part.shift_left(log2(self.width))
        left = named(m, "left", (span.count - before)[: len(span.count)])
        ends_span = named(m, "ends_span", left <= self.width)
        count, ends_plane = Mux(ends_span, left, self.width), ends_span & work.p.ends_plane
        layout = data.StructLayout({"tag": Tag, "part": len(part), "ends_span": 1})
        chunks = stream.Signature(layout).create()
        m.d.comb += [
            *assign(chunks.p, part=part, ends_span=ends_span),
            *assign(chunks.p.tag, count=count, ends_plane=ends_plane),
            chunks.valid.eq(work.valid & spans.ready),
            work.ready.eq(fires(chunks) & ends_span),
            spans.valid.eq(fires(chunks) & (~reduces | ends_plane)),
            *assign(spans.p, group=span.group, channel=span.channel, count=1),
        ]
        with m.If(~reduces):
            m.d.comb += assign(spans.p, y=span.y, x=span.x + before, count=count)
        with m.If(fires(chunks)):
            m.d.sync += part.eq(Mux(ends_span, 0, part + 1))
        return decoupled(m, "chunk", chunks)

    def _compute(
        self,
        m: Module,
        chunks: Any,
        operands: Any,
        reduces: Signal,
        constants: tuple[Any, Any],
        batcher: Batcher | None,
    ) -> Any:
        """The stream of result vectors: combiners, perhaps the reducer, and the final stages."""
        width, (recipe, ending) = self.width, constants
        combiners = [Combiner() for _ in range(width)]
        final_stages = [FinalStage() for _ in range(width)]
        m.submodules.reducer = reducer = Reducer(width)
        m.submodules.tags = tags = Queue(Tag, CHUNKS_IN_FLIGHT)
        m.submodules.done = done = Queue(16 * width, 2)

        leaving = stream.Signature(reducer.i.p.shape()).create()
        combined, closing = decoupled(m, "combined", leaving), final_stages[0].i
        reduced = decoupled(m, "reduced", reducer.o)
        totals = [reduced.payload]
        if batcher:
            m.submodules.batcher = batcher
            forward(m, reduced, batcher.i)
            inverts = rules.among(self.task.post, [Post.RECIPROCAL, Post.RSQRT])
            m.d.comb += batcher.is_slow.eq(inverts)
            reduced, totals = batcher.o, list(batcher.o.payload)
        entering = decoupled(m, "entering", operands)
        closes = Mux(reduces, reduced.valid, combined.valid)
        in_step(m, "combiner", combiners, entering.valid, leaving.ready)
        in_step(m, "final_stage", final_stages, closes, done.i.ready)
        for index, (combiner, final_stage) in enumerate(zip(combiners, final_stages, strict=True)):
            connect(m, recipe, combiner.recipe)
            connect(m, ending, final_stage.ending)
            m.d.comb += combiner.i.payload.eq(entering.payload[index])
            m.d.comb += leaving.p.values[index].eq(combiner.o.payload)
            m.d.comb += final_stage.i.payload.eq(combined.p.values[index])
        with m.If(reduces):
            m.d.comb += [
                x.i.payload.eq(each) for x, each in zip(final_stages, totals, strict=False)
            ]

        # The queue is longer than the combiners beside it.
        never_refuses(m, tags.i, "the planar engine's queue of tags")
        m.d.comb += [
            chunks.ready.eq(fires(operands)),
            entering.ready.eq(combiners[0].i.ready),
            *assign(tags.i, valid=fires(chunks), payload=chunks.p.tag),
            tags.o.ready.eq(fires(leaving)),
            leaving.valid.eq(combiners[0].o.valid),
            *assign(leaving.p, count=tags.o.p.count, ends_plane=tags.o.p.ends_plane),
            combined.ready.eq(Mux(reduces, reducer.i.ready, closing.ready)),
            reducer.kind.eq(self.task.reduce),
            *assign(reducer.i, valid=combined.valid & reduces, payload=combined.payload),
            reduced.ready.eq(closing.ready),
            done.i.valid.eq(final_stages[0].o.valid),
            done.i.payload.eq(Cat(each.o.payload for each in final_stages)),
        ]
        return done.o

    def _slice(self, m: Module, chunks: Any, first: Any, second: Any) -> Any:
        """Offer the combiners their part of the rows, once all of it has arrived."""
        sliced = stream.Signature(data.ArrayLayout(Operands, self.width)).create()
        has_second = registered(m, "has_second", rules.two_sources(self.task))
        has_gain = registered(m, "has_gain", self.task.task_type == TaskType.OFFSET_GAIN)
        offset = Signal(16, reset_less=True)
        has_offset = Signal()
        uses_up = named(m, "uses_up", fires(chunks) & chunks.p.ends_span)
        lacks_offset = named(m, "lacks_offset", has_gain & ~has_offset)
        m.d.comb += [first.ready.eq(uses_up), second.ready.eq(uses_up | lacks_offset)]
        with m.If(fires(second)):
            m.d.sync += [has_offset.eq(~has_offset), offset.eq(second.payload[:16])]

        a, b = (
            values(named(m, name, rows.payload.word_select(chunks.p.part, 16 * self.width)))
            for name, rows in (("part1", first), ("part2", second))
        )
        for index, operands in enumerate(sliced.payload):
            other = Mux(has_gain, offset, Mux(has_second, b[index], 0))
            m.d.comb += assign(operands, a=a[index], b=other, gain=b[index])
        has_rows = first.valid & (~has_second | (second.valid & ~lacks_offset))
        m.d.comb += sliced.valid.eq(chunks.valid & has_rows)
        return sliced

    def _constants(self, m: Module, has_work: Any) -> tuple[Any, Any]:
        """The task's settings, with its constants normalised once for all lanes."""
        task = self.task
        recipe = Recipe.create()
        ending = Ending.create()
        m.d.comb += [
            *assign(recipe, source1_relu=task.source1_relu, source1_negate=task.source1_negate),
            *assign(recipe, source2_relu=task.source2_relu, source2_negate=task.source2_negate),
            *assign(recipe, has_gain=task.task_type == TaskType.OFFSET_GAIN, op=op_of(m, task)),
            recipe.absolute.eq(task.planar_modes == PlanarMode.ABSOLUTE),
            *assign(ending, post=task.post, relu=task.planar_modes == PlanarMode.RELU),
        ]
        negative, count, unit = fp32_parts(task.final_scale)
        # The first work takes longer to reach the lanes than these two cycles.
        has_begun = Signal()
        has_settled = Signal()
        begins = named(m, "begins", has_work & ~has_begun)
        m.d.sync += [has_begun.eq(has_begun | has_work), has_settled.eq(begins)]
        settling = Settling(m, begins)
        constants = [
            (recipe.pre_scale, WIDE.from_fp16(m, "pre_scale", task.pre_scale)),
            (recipe.bias, WIDE.from_fp16(m, "bias", task.bias)),
            (recipe.scale, WIDE.from_fp16(m, "scale", task.scale)),
            (ending.bias, WIDE.from_fp16(m, "final_bias", task.final_bias)),
            (ending.scale, WIDE.from_long_integer(settling, "final_scale", negative, count, unit)),
        ]
        with m.If(has_settled):
            m.d.sync += [without_reset(port).as_value().eq(each.bits()) for port, each in constants]
        return recipe, ending
