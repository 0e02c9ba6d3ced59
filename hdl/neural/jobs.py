"""Jobs: one tile of positions, for the channels that fit the lanes."""

from typing import Any

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data, stream, wiring

from openane.hdl import shapes
from openane.hdl.kernel.memory import POINTER_BITS, WORD_BITS, pointer_bits
from openane.hdl.lib.lean import low_bits, queue_for
from openane.hdl.lib.signals import assign
from openane.hdl.lib.streams import fires
from openane.isa.config import Config
from openane.isa.task import CORES

JOBS_AHEAD = 8
JOBS_IN_FLIGHT = 64
"""Between asking for rows and using them. Even the shortest jobs then hide memory's latency."""

# With upsampling, each phase of a channel counts as a channel.
JOB_FIELDS = {
    "group": shapes.GROUP,
    "y": shapes.ROW,
    "x": shapes.COLUMN,
    "column": shapes.COLUMN,  # where a flat tile starts in its real row
    "height": shapes.TILE_HEIGHT,
    "width": shapes.TILE_WIDTH,
    "core": shapes.CORE,  # the first core that works on it
    "channel": shapes.CHANNEL,  # that core's first channel
    "lanes": shapes.CORE_CHANNELS,  # each core's in the pass, and so from one core's to the next's
    "long_cores": shapes.CORE_COUNT,  # those after them are short: they have one channel fewer
    "slots": shapes.CORE_CHANNELS,  # weights that a long core stores for each step
    "gap": shapes.up_to(shapes.MOST_PHASES),  # how many fewer a short core stores
    "offset": shapes.CORE_CHANNEL,  # how many of a core's channels came in earlier jobs
    "channels": shapes.JOB_CHANNELS,  # how many come in this one
    "short_channels": shapes.JOB_CHANNELS,  # likewise for a short core
    "reach": shapes.PASS_CHANNELS,  # the job ends before this distance from `channel`
    "working": CORES,  # a bit for each core that works on it
    "streaming": CORES,  # a bit for each core that has coefficients in the pass
    "weights": shapes.WEIGHTS,  # stored for each long core in the pass
    "short_weights": shapes.WEIGHTS,
    "size": POINTER_BITS,  # of the pass in KMem, in values
    "first_tile": 1,
    "starts_group": 1,
    "loads": 1,  # the pass must be brought into KMem
    "rewinds": 1,  # and it was there before, but did not fit
    "releases": 1,  # the coefficients that it uses are not needed again
    "ends_pass": 1,  # nor are any others of the pass
    # With parking, a job may sum only a chunk of the input channels.
    "first_summed": shapes.CHANNEL,
    "summed": shapes.CHANNEL,  # how many
    "skipped": POINTER_BITS,  # the weights that a long core has before them
    "skipped_steps": WORD_BITS,  # and the steps, as far as short cores need to know
    "resumes": 1,  # it starts from parked sums
    "parks": 1,  # it leaves its sums parked
    "place": shapes.PARKING_PLACE,
}


def jobs(*names: str) -> stream.Signature:
    """A stream of the parts of a job that one block needs."""
    return stream.Signature(data.StructLayout({name: JOB_FIELDS[name] for name in names}))


Jobs = jobs(*JOB_FIELDS)


def step_over_cores(plan: Any, job: Any, core: Any) -> tuple[Value, Value]:
    """From this core's channels to the next one's, and whether that is short and has none here."""
    distance = job.lanes - Mux(core >= job.long_cores, 1 << plan.phases_log2, 0)
    is_idle = (core + 1 >= job.long_cores) & (job.short_channels == 0)
    return distance[: len(job.lanes)], is_idle


def summed_in(config: Config, plan: Any, job: Any) -> Any:
    """How many input channels a job sums."""
    return job.summed if config.parking else plan.summed_channels


def _compact_bits(config: Config, layout: Any) -> int:
    """The mask of those that a compact engine uses."""
    widths = shapes.KeptBits.of(config)
    unused = ("column", "first_summed", "summed", "skipped", "skipped_steps", "resumes", "parks")
    return low_bits(
        layout,
        **dict.fromkeys((*unused, "place"), 0),
        **dict.fromkeys(("group", "height"), 1),
        **dict.fromkeys(("weights", "short_weights"), widths.weights),
        **dict.fromkeys(("working", "streaming"), config.cores),
        y=widths.row,
        x=widths.column,
        width=config.lanes.bit_length(),
        core=widths.core,
        channel=widths.channel,
        long_cores=widths.core_count,
        reach=widths.pass_channels,
        size=pointer_bits(config),
    )


def distribute(
    m: Module, config: Config, source: Any, sinks: dict[str, tuple[Any, int, Any]]
) -> None:
    """Queue jobs for sinks given as (stream, depth, condition), so each runs at its own pace."""
    queues = []
    for name, (sink, depth, wanted) in sinks.items():
        layout = sink.payload.shape()
        m.submodules[f"{name}_jobs"] = queue = queue_for(
            config, layout, depth, _compact_bits(config, layout)
        )
        m.d.comb += assign(queue.i.p, **{field: source.p[field] for field in layout.members})
        m.d.comb += queue.i.valid.eq(fires(source) & wanted)
        wiring.connect(m, queue.o, sink)
        queues.append(queue)
    m.d.comb += source.ready.eq(Cat(queue.i.ready for queue in queues).all())
