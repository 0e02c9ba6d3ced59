"""Giving every intermediate tensor an address: in L2 if it fits, or else in scratch memory."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from openane.compiler.backend.layout import Layout, Storage
from openane.compiler.backend.steps import Elementwise, Step
from openane.isa.config import Config
from openane.isa.program import CONSTANTS_BAR, SCRATCH_BAR
from openane.isa.task import CORES, Task
from openane.isa.views import MEMORY_ALIGNMENT, round_up

Address = Callable[[Layout], tuple[int | None, int]]
"""Gives the BAR, or None for L2, and the byte offset of a layout's first element."""
_STEPS_A_BUCKET = 16


def likely_address(config: Config) -> Address:
    """For estimates before anything has an address: in L2 is whatever could be there."""

    def address(layout: Layout) -> tuple[int | None, int]:
        storage = layout.storage
        is_near = storage.is_intermediate and 2 * storage.size <= config.l2_bytes
        return None if is_near else SCRATCH_BAR, 2 * layout.offset % MEMORY_ALIGNMENT

    return address


@dataclass(frozen=True)
class _Block:
    """Bytes `start` to `end`, in use during the steps of `life`."""

    start: int
    end: int
    life: range


class _Space:
    """Addresses up to `limit`. Blocks are filed by when they live, so that a search stays short."""

    def __init__(self, limit: int) -> None:
        self.limit, self.end = limit, 0
        self._buckets: dict[int, list[_Block]] = defaultdict(list)

    def gaps(self, life: range) -> Iterator[range]:
        near = {block for bucket in self._buckets_of(life) for block in bucket}
        alive = (x for x in near if x.life.start < life.stop and life.start < x.life.stop)
        start = 0
        for block in sorted(alive, key=lambda block: block.start):
            yield range(start, block.start)
            start = max(start, block.end)
        yield range(start, self.limit)

    def take(self, size: int, life: range) -> int | None:
        start = next((gap.start for gap in self.gaps(life) if len(gap) >= size), None)
        if start is not None:
            block, self.end = _Block(start, start + size, life), max(self.end, start + size)
            for bucket in self._buckets_of(life):
                bucket.append(block)
        return start

    def _buckets_of(self, life: range) -> list[list[_Block]]:
        numbers = range(life.start // _STEPS_A_BUCKET, life[-1] // _STEPS_A_BUCKET + 1)
        return [self._buckets[number] for number in numbers]


class Allocation:
    """With `keep_all`, every tensor gets memory of its own, where it can be read after a run."""

    def __init__(self, steps: Sequence[Step], l2_bytes: int, *, keep_all: bool = False) -> None:
        self.constants = bytearray()
        self._l2, self._scratch = _Space(l2_bytes), _Space(1 << 62)
        self._addresses: dict[Storage, tuple[int | None, int]] = {}
        self._constants_at: dict[bytes, int] = {}
        self._hosts = {} if keep_all else _overwritten(steps)
        lives, uses = _lives(steps, self._hosts)

        def traffic_per_step(storage: Storage) -> float:
            return storage.size * uses[storage] / len(lives[storage])

        for storage in sorted(lives, key=traffic_per_step, reverse=True):
            size = round_up(2 * storage.size, MEMORY_ALIGNMENT)
            if keep_all:
                self._addresses[storage] = SCRATCH_BAR, self._scratch.end
                self._scratch.end += size
                continue
            start = None if storage.needs_memory else self._l2.take(size, lives[storage])
            bar = SCRATCH_BAR if start is None else None
            start = self._scratch.take(size, lives[storage]) if start is None else start
            assert start is not None
            self._addresses[storage] = bar, start

    @property
    def scratch_bytes(self) -> int:
        return self._scratch.end

    def address(self, layout: Layout) -> tuple[int | None, int]:
        """See `Address`."""
        storage = self._hosts.get(layout.storage, layout.storage)
        if storage.values is not None and storage not in self._addresses:
            self._addresses[storage] = CONSTANTS_BAR, self._store(storage.values.tobytes())
        bar, start = self._addresses[storage] if storage.bar is None else (storage.bar, 0)
        return bar, start + 2 * layout.offset

    def is_in_place(self, step: Step) -> bool:
        return step.written.storage in self._hosts

    def spare_l2(self, step: int) -> range:
        """The longest run of L2 that no tensor needs during a step."""
        return max(self._l2.gaps(range(step, step + 1)), key=len)

    def with_streams(self, task: Task, streams: list[bytes]) -> Task:
        """Store coefficient streams among the constants, and point the task at them."""
        unused = (0,) * (CORES - len(streams))
        return replace(
            task,
            kernel_enable=(1,) * len(streams) + unused,
            kernel_offset=tuple(map(self._store, streams)) + unused,
            kernel_size=tuple(map(len, streams)) + unused,
        )

    def _store(self, data: bytes) -> int:
        """Equal constants are stored once."""
        if (key := hashlib.sha256(data).digest()) not in self._constants_at:
            self.constants += bytes(-len(self.constants) % MEMORY_ALIGNMENT)
            self._constants_at[key] = len(self.constants)
            self.constants += data
        return self._constants_at[key]


def _lives(
    steps: Sequence[Step], hosts: dict[Storage, Storage]
) -> tuple[dict[Storage, range], Counter[Storage]]:
    """For each intermediate tensor or its host, the steps that need it and how many use it."""
    lives: dict[Storage, range] = {}
    uses: Counter[Storage] = Counter()
    for number, step in enumerate(steps):
        for layout in (*step.read, step.written):
            if (storage := hosts.get(layout.storage, layout.storage)).is_intermediate:
                first = lives[storage].start if storage in lives else number
                lives[storage] = range(first, number + 1)
                uses[storage] += 1
    return lives, uses


def _overwritten(steps: Sequence[Step]) -> dict[Storage, Storage]:
    """Results that replace a source which is not needed again, each with the first in its place."""
    lives, _ = _lives(steps, {})
    hosts: dict[Storage, Storage] = {}
    for number, step in enumerate(steps):
        dying = (x.storage for x in step.read if x.storage.is_intermediate)
        dying = (x for x in dying if lives[x].stop == number + 1 and _may_replace(step, x))
        if (storage := next(dying, None)) is not None:
            hosts[step.written.storage] = hosts.get(storage, storage)
    return hosts


def _may_replace(step: Step, storage: Storage) -> bool:
    """Whether each element of the result is made from the one in its place there, and no other."""
    result, last = step.written, step.parts[-1]
    if not _is_one_to_one(last) or not result.is_whole:
        return False
    if not result.storage.is_intermediate or result.storage.needs_memory or storage.needs_memory:
        return False
    if any(x.storage is storage for part in step.parts for x in part.sources[2:]):
        return False
    return storage.size == result.storage.size and all(
        _is_one_to_one(part)
        and source == replace(result, storage=storage)
        and getattr(part.task, f"source{number}_type") == last.task.result_type
        for part in step.parts
        for number, source in enumerate(part.sources[:2], 1)
        if source.storage is storage
    )


def _is_one_to_one(step: Step) -> bool:
    is_conversion = not (step.task.is_neural or step.task.pools or step.task.looks_up)
    return (isinstance(step, Elementwise) or is_conversion) and not step.task.reduces
