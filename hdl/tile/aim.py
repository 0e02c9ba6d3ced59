"""Points the three tile DMAs at the tensors of the next phase."""

from dataclasses import dataclass
from typing import Any

from amaranth import Const, Module, Mux

from openane.hdl.lib.signals import registered, without_reset
from openane.hdl.tile.destination_dma import DestinationDma
from openane.hdl.tile.source_dma import SourceDma
from openane.hdl.tile.views import (
    fill_of,
    is_plain_run,
    kept_extents,
    may_deinterleave,
    may_turn,
    result_view,
    source1_view,
    source2_view,
)
from openane.isa import rules
from openane.isa.config import Config
from openane.isa.task import Place


@dataclass
class Aim:
    """`tasks` and `phase` are the datapath's, in whose module `m` this logic stands."""

    m: Module
    config: Config
    tasks: Any
    phase: Any
    sources: list[SourceDma]
    destination: DestinationDma

    def set_views(self, copier: Any) -> None:
        """Before a phase, tell the DMAs where the tensors are.

        The first task of a chain has the first source DMA. The planar engine always has the second.
        """
        m, phase, neural, planar = self.m, self.phase, self.tasks.neural, self.tasks.planar
        (first, second), destination = self.sources, self.destination
        without_reset(first.view, first.fill, second.view, copier.extents)
        without_reset(destination.view, destination.spaced)

        def read(task: Any) -> list[Any]:
            view = source1_view(first.view, task, phase.keeping)
            return [*view, *kept_extents(copier.extents, task), first.fill.eq(fill_of(task))]

        with m.If(phase.preparing):
            m.d.sync += [*read(neural), *source2_view(second.view, planar)]
            m.d.sync += result_view(destination.view, neural, phase.keeping)
            m.d.sync += destination.spaced.eq(phase.on_cores & ~phase.keeping & neural.ox[1])
            if self.config.chains:  # otherwise the two units' tasks are one
                with m.If(phase.on_cores == (phase.chained & ~phase.keeping)):
                    m.d.sync += read(planar)
                with m.If(~phase.on_cores):
                    m.d.sync += result_view(destination.view, planar, phase.keeping)
                with m.If(planar.source2_place == Place.CHAIN), m.If(rules.two_sources(planar)):
                    m.d.sync += source1_view(second.view, planar, Const(0))

    def choose_order(self, copier: Any, neural: Any, planar: Any) -> None:
        """Where channels are neighbours in storage, move them together, and visit them so."""
        m, phase, tasks = self.m, self.phase, self.tasks
        first, second = (source.view for source in self.sources)
        result, has_second = self.destination.view, rules.two_sources(tasks.planar)
        can_turn = may_turn(result, self.config.result_width) & ~self.destination.spaced
        cores_read = phase.on_cores != (phase.chained & ~phase.keeping)
        for_cores, for_planar = (may_deinterleave(first, x) for x in (tasks.neural, tasks.planar))
        m.d.comb += [
            result.in_runs.eq(can_turn & ~phase.keeping),
            first.in_runs.eq(Mux(cores_read, for_cores, for_planar)),
            second.in_runs.eq(may_deinterleave(second, tasks.planar)),
            copier.channels_first.eq(first.in_runs),
            neural.surroundings.turns.eq(result.in_runs),
            planar.turns.eq(result.in_runs & ~phase.chained),
        ]
        is_wanted = result.in_runs | first.in_runs | (second.in_runs & has_second)
        if self.config.wide_paths:  # then short rows of several channels come with one read
            is_wanted |= first.in_l2 & ~first.transposed & (first.channel < first.row)
        m.d.comb += planar.channels_first.eq(is_wanted)

    def rows_adjoin(self) -> Any:
        """Whether spans of the cores may run on from one row into the next, in every tensor."""
        m, phase, neural, planar = self.m, self.phase, self.tasks.neural, self.tasks.planar
        views = (self.sources[0].view, self.destination.view, self.sources[1].view)
        first, result, second = (is_plain_run(view, neural.wout) for view in views)
        follows = ~phase.on_cores & ~rules.reducing(planar) & (second | ~rules.two_sources(planar))
        return registered(m, "rows_adjoin", first & result & (follows | ~phase.chained))
