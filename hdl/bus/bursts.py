"""What the read and write ports share: joining consecutive beats into AXI4 bursts."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data

from openane.hdl.bus import axi
from openane.hdl.lib.bits import log2
from openane.hdl.lib.streams import Queue


class OpenBurst:
    """The burst that a port is gathering, and the queue that hands it to an address channel.

    Addresses count beats. A burst has at most 16 beats and never crosses a 4 KiB page.
    """

    def __init__(self, m: Module, bus: Any, channel: str, beat_bytes: int) -> None:
        self._m, self._page_beats = m, axi.PAGE_BYTES // beat_bytes
        shift = log2(beat_bytes)
        layout = data.StructLayout(
            {"first": axi.ADDRESS_BITS - shift, "extra": range(axi.LONGEST_BURST)}
        )
        m.submodules.bursts = self._queue = queue = Queue(layout, 4)
        self.is_open = Signal(name="burst_open")
        self.latest = Signal(axi.ADDRESS_BITS - shift, name="latest_beat")
        self._following = Signal.like(self.latest, name="following_beat")
        self._burst = Signal(layout, name="burst")
        self.can_close = queue.i.ready
        outputs = {
            "addr": queue.o.p.first << shift,
            "len": queue.o.p.extra,
            "size": shift,
            "burst": axi.INCREMENTING,
            "cache": axi.CACHING[channel],
            "valid": queue.o.valid,
        }
        m.d.comb += [getattr(bus, channel + name).eq(value) for name, value in outputs.items()]
        m.d.comb += [queue.o.ready.eq(getattr(bus, f"{channel}ready")), queue.i.p.eq(self._burst)]

    def continues_with(self, beat: Any) -> Value:
        same_page = (beat & (self._page_beats - 1)) != 0
        has_room = self._burst.extra != axi.LONGEST_BURST - 1
        return self.is_open & (beat == self._following) & same_page & has_room

    def extend(self, beat: Any) -> None:
        self._m.d.sync += self._burst.extra.eq(self._burst.extra + 1)
        self._end_at(beat)

    def close(self) -> None:
        self._m.d.comb += self._queue.i.valid.eq(self.is_open)
        self._m.d.sync += self.is_open.eq(0)

    def restart(self, beat: Any) -> None:
        self.close()
        self._m.d.sync += [self._burst.first.eq(beat), self._burst.extra.eq(0)]
        self._m.d.sync += self.is_open.eq(1)
        self._end_at(beat)

    def _end_at(self, beat: Any) -> None:
        self._m.d.sync += [self.latest.eq(beat), self._following.eq(beat + 1)]
