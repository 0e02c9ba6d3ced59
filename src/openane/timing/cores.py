"""The cycle model of tasks for the cores. docs/architecture.md explains jobs, tiles and passes."""

import numpy as np

from openane.isa.coefficients import (
    GROUP_ALIGNMENT,
    WORD_VALUES,
    block_count,
    has_blocks,
    has_pass_data,
    palette_bytes,
)
from openane.isa.config import PARKED_JOBS
from openane.isa.table_record import TABLE_HALFWORDS
from openane.timing.jobs import Jobs, Pass
from openane.timing.tiles import Setting, chunks_of, plane_of
from openane.timing.traffic import Phase, round_trip, sustained_rate

# Lengths of the RTL's pipelines, in cycles
_START = 23  # from a round's start to its first step, with the source in L2
_END = 28  # from its last readout to its end
_IDLE_ROUND = 11  # a round in which no core has a channel
_WEIGHING_DELAY = 3  # more for a tile search that weighs its candidates
_TABLE_DELAY, _GATE_DELAY, _TURN_DELAY = 20, 8, 12  # more for results that pass each unit
_PASS_DELAY = 3  # the least that a pass takes beside its jobs
_LOAD_DELAY = 4  # the kernel loader's steps for a pass, beside its words
_PADDING_STEPS = 4  # and for the padding after a group
_SERIAL_STEPS = 18  # for a word through the serial expander
# Depths of its queues
_JOBS_AHEAD = 10  # by which the kernel loader may lead the lanes
_BUFFERED_WORDS = 16  # in kernel DMA, for each core
_MODELLED_GROUPS, _MODELLED_PASSES = 16, 12
"""So many are followed one by one, and any more are taken to go at their pace."""


def core_phases(setting: Setting) -> list[Phase]:
    """One for each round."""
    jobs = Jobs(setting)
    return [_Timeline(jobs).round(list(jobs.passes(number))) for number in _rounds(setting)]


def elements_read(setting: Setting) -> float:
    """How many elements of its source the task asks for, counting each time."""
    task, jobs = setting.task, Jobs(setting)
    tile, (kh, kw) = jobs.tiling, task.window
    sweeps = sum(x.times * len(x.sweeps) for n in _rounds(setting) for x in jobs.passes(n))
    rows = min(task.sy, kh) * (tile.height - 1) + kh
    width = plane_of(task, tile)[1]
    columns = (width / -(-width // tile.width) - 1) * task.sx + kw
    return task.groups * sweeps * tile.together * jobs.tiles * task.summed_planes * rows * columns


def _rounds(setting: Setting) -> range:
    return range(-(-(1 << setting.task.active_ne) // setting.config.cores))


def _steady_pace(ends: list[float]) -> float:
    """The mean time from one end to the next, in the later half, when the queues have settled."""
    count = len(ends) - 1
    return (ends[-1] - ends[count // 2]) / (count - count // 2)


class _Timeline:
    """Follows a round from pass to pass: when its coefficients are in, and when its jobs end.

    Its clocks count cycles from the round's start. `now` is when the last pass ended, `loaded` when
    that one's coefficients were in KMem, `asked` when the next one's can be asked for, and
    `bus_free` when memory has served all that came before.
    """

    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.task, config = jobs, jobs.task, jobs.config
        in_l2, self.round_trip = bool(self.task.kernel_place), round_trip(config)
        self.rate = config.bus_bytes if in_l2 else sustained_rate(config)
        self.latency, self.uses_bus = (_START + 4 if in_l2 else self.round_trip), not in_l2
        self.capacity = config.kmem_bytes // 2 // WORD_VALUES
        self.buffered = _BUFFERED_WORDS * max(config.bus_bytes, 32)
        self.word_steps = _SERIAL_STEPS + config.compact if config.expands_serially else 1
        self.busy = np.zeros(len(Phase._fields))
        self.search = len(config.tile_candidates) + _WEIGHING_DELAY * config.weighs_tiles
        self.now: float = _START + self.search + self.round_trip * jobs.source.uses_bus
        self.loaded = self.bus_free = self.asked = self.last_job = 0.0
        self.words_before = self.first_resumes = 0
        self.is_first = True

    def round(self, group: list[Pass]) -> Phase:
        if not group:
            return Phase(_IDLE_ROUND + self.search)
        task, jobs, first, last = self.task, self.jobs, group[0].sweeps[0], group[-1].sweeps[-1]
        self._open_streams(group[0])
        ends, modelled = [self.now], min(task.groups, _MODELLED_GROUPS)
        padding = -sum(each.times * each.stream_bytes for each in group) % GROUP_ALIGNMENT
        for _ in range(modelled):
            for each in group:
                self._repeat(each)
            ends.append(self.now)
            if has_pass_data(task):
                self.loaded += _PADDING_STEPS
                self.bus_free += padding * group[0].cores / self.rate * self.uses_bus
        cycles = self.now + (task.groups - modelled) * _steady_pace(ends)
        # The sweeps allow each job the longer of its sum and its readout; at the ends both count.
        cycles += min(first.first_job, last.last_readout) + _END + _TABLE_DELAY * jobs.has_table
        cycles += _GATE_DELAY * task.gated + _TURN_DELAY * jobs.result.in_runs
        cycles += self.round_trip * jobs.result.uses_bus
        busy = Phase(*(self.busy * task.groups / modelled))
        return busy._replace(cycles=cycles, compute=busy.compute + self.first_resumes)

    def _open_streams(self, first: Pass) -> None:
        """Set the clocks to when the table, the palette and the first words have come."""
        task, jobs = self.task, self.jobs
        # Every core is first given a few words, whether the first step needs them or not.
        opening = min(first.stream_bytes, self.buffered / 4) + jobs.head_bytes
        head_steps = TABLE_HALFWORDS // WORD_VALUES * jobs.has_table + palette_bytes(task) // 2
        head_steps *= self.word_steps
        arrival = self.latency + max(opening * first.cores / self.rate, head_steps)
        head_on_bus = jobs.head_bytes * first.cores / self.rate * self.uses_bus
        self.bus_free = self.round_trip + head_on_bus
        self.loaded = self.latency + max(head_on_bus, head_steps)
        if has_pass_data(task):
            self.now = max(self.now, arrival + _LOAD_DELAY)
        elif jobs.has_table:  # which only the first readout needs
            self.now = max(self.now, arrival - first.sweeps[0].first_job)

    def _repeat(self, each: Pass) -> None:
        """After the first few of many equal passes, the rest take as long as those did."""
        work, ends = Phase.total([sweep.busy for sweep in each.sweeps]), [self.now]
        for _ in range(modelled := min(each.times, _MODELLED_PASSES)):
            busy, bus_free = self.busy.copy(), self.bus_free
            self._run(each, work)
            ends.append(self.now)
        if rest := each.times - modelled:
            later = rest * _steady_pace(ends)
            self.now, self.loaded, self.asked = np.add([self.now, self.loaded, self.asked], later)
            self.bus_free += rest * (self.bus_free - bus_free)
            self.busy += rest * (self.busy - busy)

    def _run(self, each: Pass, work: Phase) -> None:
        """Move the clocks on by one pass, whose sweeps add up to `work`.

        A `block` of jobs shares each chunk of the weights, by parking its sums between chunks.
        Weights that outgrow KMem are fetched again for each block: `copies` times in all.
        """
        task, jobs = self.task, len(each.sweeps) * self.jobs.tiles
        chunks = chunks_of(self.jobs.setting, each.lanes, is_first=self.is_first)
        block = min(jobs, PARKED_JOBS) if len(chunks) > 1 else 1
        copies = -(-jobs // block) if each.words > self.capacity else 1
        fetch = copies * each.cores * each.stream_bytes / self.rate
        job = work.cycles / jobs
        if block > 1:
            work = self._with_resumes(work, each, chunks, jobs)
        # Streams in L2 share its one read port with a source there.
        on_port = work.input + fetch * (not self.uses_bus and not self.jobs.source.uses_bus)
        duration = max(work.cycles, on_port, _PASS_DELAY + jobs)
        end = self.now + duration
        if each.words:
            # A block writes its results only when it has all its weights.
            traffic = sum(x.fetching for x in each.sweeps) if block > 1 else work.memory
            competing = traffic / jobs * block * copies * self.uses_bus
            load = max(copies * self._loader_steps(each), fetch + competing)
            load += (copies - 1) * self.latency
            began = max(self.loaded, self.asked)
            self.loaded = began + load
            if block > 1:  # the lanes wait for the first chunk, and have work left after the last
                first, last = (chunks[index] / task.summed_planes for index in (0, -1))
                end = max(end, began + first * (fetch / copies - job) + duration)
                after = (block - 1) * job * last + (jobs - block) * job * (copies == 1)
                end = max(end, self.loaded + after)
                job *= last if copies > 1 or jobs == block else 1
            else:
                # What does not fit beside the pass before can load only during that one's last job.
                crowded = min(1, (each.words + self.words_before - self.capacity) / each.words)
                if crowded > 0:
                    self.loaded = max(self.loaded, self.now - self.last_job + crowded * load)
                rest = (work.cycles - each.sweeps[0].first_job) * (copies == 1)
                end = max(end, self.loaded + rest)
        self.bus_free += fetch * self.uses_bus + work.memory
        end = max(end, self.bus_free - each.sweeps[-1].last_readout * self.jobs.result.uses_bus)
        self.asked = max(self.asked, end - _JOBS_AHEAD * job - self.round_trip)
        self.busy += work._replace(memory=work.memory + fetch * self.uses_bus)
        self.now, self.words_before, self.last_job, self.is_first = end, each.words, job, False

    def _loader_steps(self, each: Pass) -> int:
        """The kernel loader's time for one copy of a pass, if memory kept up."""
        scales = block_count(self.task) if has_blocks(self.task) else 0
        return each.words * self.word_steps + scales + _LOAD_DELAY

    def _with_resumes(self, work: Phase, each: Pass, chunks: list[int], jobs: int) -> Phase:
        """Each chunk after the first starts with a step, and readouts hide only behind the last."""
        usual = chunks_of(self.jobs.setting, each.lanes, is_first=False)
        block = min(jobs, PARKED_JOBS)
        parked = jobs - (jobs % PARKED_JOBS == 1) if each.words > self.capacity else block
        resumes, more = parked * (len(usual) - 1), block * (len(chunks) - len(usual))
        self.first_resumes += more
        share = chunks[-1] / self.task.summed_planes
        exposed = max(0, work.output - share * max(work.compute, work.input))
        exposed = min(exposed, (1 - share) * work.compute) * parked / jobs
        cycles = work.cycles + resumes + more + exposed
        return work._replace(cycles=cycles, compute=work.compute + resumes)
