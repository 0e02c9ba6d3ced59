"""Putting a legal graph's tasks, constants and tensors together as a program."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from openane.compiler.backend.allocation import Allocation
from openane.compiler.backend.bands import pass_in_bands
from openane.compiler.backend.elementwise_tasks import elementwise_tasks
from openane.compiler.backend.layout import Layout, Storage
from openane.compiler.backend.lookups import lookup_tasks
from openane.compiler.backend.lowering import lower
from openane.compiler.backend.merging import merge_steps
from openane.compiler.backend.steps import Elementwise, Fetch, Step, Windowed
from openane.compiler.backend.subsampling import subsample_first
from openane.compiler.backend.windowed_tasks import windowed_tasks
from openane.compiler.errors import in_layer
from openane.compiler.ir.graph import Graph, Node
from openane.compiler.ir.operations import Reshape, Shape, Transpose, Window
from openane.formats.containers import MAX_MEMORY_BYTES
from openane.isa.config import Config
from openane.isa.errors import InputError
from openane.isa.program import FIRST_TENSOR_BAR, MAX_TASKS, Program, Tensor, assemble
from openane.isa.registers import BARS
from openane.isa.rules import obstacle
from openane.isa.task import Task


@dataclass(frozen=True)
class Probe:
    """A model's tensor times `2 ** exponent`, which `task` finishes at `offset` from its BAR."""

    layer: str
    task: int
    tensor: Tensor
    offset: int
    exponent: int


def emit(
    graph: Graph,
    config: Config,
    *,
    notes: Mapping[str, Any] | None = None,
    wide: Collection[str] = (),
    probed: bool = False,
) -> tuple[Program, list[Probe]]:
    """The inputs and outputs in `wide` are integers, with their digits along their last axis.

    With `probed`, the same bits are computed, but no tensor is overwritten or left in L2.
    """
    named = [*graph.named_inputs.items(), *graph.outputs.items()]
    if len(named) > (most := BARS - FIRST_TENSOR_BAR):
        raise InputError(
            f"it has {len(named)} inputs and outputs, but the engine has {most} BARs; "
            "stack those of one shape, such as each layer's cache, into one"
        )
    if empty := [name for name, node in named if not node.size]:
        raise InputError(f"tensor '{empty[0]}' has no elements")
    tensors = [_tensor(name, bar, x.shape) for bar, (name, x) in enumerate(named, FIRST_TENSOR_BAR)]
    layouts = [Layout.dense(x.shape, storage=Storage(math.prod(x.shape), x.bar)) for x in tensors]
    tensors = [
        replace(x, shape=x.shape[:-1], dtype="int32") if x.name in wide else x for x in tensors
    ]
    count = len(graph.inputs)
    lowered = lower(graph, layouts[:count], layouts[count:], config)
    steps = lowered.steps if probed else _improved(lowered.steps, config)
    allocation = Allocation(steps, config.l2_bytes, keep_all=probed)

    tasks: list[Task] = []
    layers: list[str] = []
    writers: dict[Storage, int] = {}
    finished = [0]
    for number, step in enumerate(steps):
        with in_layer(step.layer):
            for task in _tasks(step, number, allocation, config):
                if len(tasks) == MAX_TASKS:
                    raise InputError(f"the program would have more than {MAX_TASKS:,} tasks")
                if reason := obstacle(task, config):
                    raise InputError(f"it {reason}")
                streams = step.sources[1].storage if task.convolves and step.sources[1:] else None
                if streams in writers:  # its coefficients must not be fetched before they are made
                    task = replace(task, tde=1, producer=writers[streams])
                tasks.append(task)
                part = next(x for x in step.parts if x.task.is_neural == task.is_neural)
                layers.append(part.layer)
        writers[step.written.storage] = len(tasks) - 1
        finished.append(len(tasks) - 1)

    probes = [
        _probe(node, layout, finished[lowered.steps_until[node]], allocation)
        for node, layout in lowered.layouts.items()
        if probed and layout.storage in writers and _is_own_tensor(node)
    ]
    needed = allocation.scratch_bytes + len(allocation.constants) + sum(x.extent for x in tensors)
    if needed > MAX_MEMORY_BYTES:
        raise InputError(f"it needs {needed:,} bytes of memory; the limit is {MAX_MEMORY_BYTES:,}")
    program = assemble(
        tasks,
        inputs=tensors[:count],
        outputs=tensors[count:],
        constants=allocation.constants,
        scratch_bytes=allocation.scratch_bytes,
        notes={**(notes or {}), "layers": layers},
    )
    return program, probes


def _improved(steps: list[Step], config: Config) -> list[Step]:
    """Other steps with the same bits, in which some of the model's tensors are never stored."""
    return pass_in_bands(merge_steps(list(subsample_first(steps, config)), config), config)


def _tasks(step: Step, number: int, allocation: Allocation, config: Config) -> Iterator[Task]:
    if isinstance(step, Windowed):
        return windowed_tasks(step, allocation, allocation.spare_l2(number), config)
    if isinstance(step, Fetch):
        return lookup_tasks(step, allocation.address)
    assert isinstance(step, Elementwise)
    return elementwise_tasks(step, allocation, config)


def _tensor(name: str, bar: int, shape: Shape) -> Tensor:
    """Row-major with no gaps, so the host copies arrays as they are and rearranges nothing."""
    n, (c, h, w) = math.prod(shape[:-3]), (1, 1, 1, *shape)[-3:]
    return Tensor(name, bar, shape, (n, c, h, w), (2 * c * h * w, 2 * h * w, 2 * w, 2))


def _is_own_tensor(node: Node) -> bool:
    """Whether it is one of the model's tensors, and not just a view of another."""
    source = node
    while isinstance(source.op, Reshape | Transpose | Window):
        if (source := source.inputs[0]).tensor:
            return False
    return bool(node.tensor)


def _probe(node: Node, layout: Layout, task: int, allocation: Allocation) -> Probe:
    bar, offset = allocation.address(layout)
    assert bar is not None
    digits = [digit for digits in layout.axes for digit in digits]
    sizes, strides = tuple(size for size, _ in digits), tuple(2 * step for _, step in digits)
    tensor = Tensor(node.tensor, bar, node.shape, sizes, strides)
    return Probe(node.layer, task, tensor, offset, node.exponent)
