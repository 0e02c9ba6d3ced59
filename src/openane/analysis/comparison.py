"""Each layer's result on the engine, set against the same tensor in float32."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from openane.analysis.references import Reference
from openane.compiler.backend.emission import Probe
from openane.compiler.ir.constants import FILL_LEVEL
from openane.compiler.ir.graph import Model, Node
from openane.compiler.ir.operations import Affine, Constant, Pad
from openane.compiler.samples import Samples
from openane.golden import fp16
from openane.isa.program import Program
from openane.isa.tables import FP16_MAX
from openane.runtime.engine import Engine
from openane.runtime.inputs import as_elements
from openane.runtime.loader import LoadedProgram

Outputs = dict[str, tuple[np.ndarray, np.ndarray]]
"""Each output on the engine, and in float32."""


def is_filled(stored: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where a mask's huge fill is wanted, and the engine has its own infinity or nearly that."""
    is_huge = (np.abs(wanted) >= FILL_LEVEL) & (np.abs(stored) > FP16_MAX / 2)
    return np.asarray(is_huge & (np.sign(stored) == np.sign(wanted)))


@dataclass
class LayerError:
    """Totals over all samples. `tensor` is empty for a layer whose result is never stored whole."""

    layer: str
    tensor: str = ""
    peak: float = 0.0
    worst: float = 0.0
    saturated: int = 0
    overflowed: int = 0
    squared_error: float = field(default=0.0, repr=False)
    squared_signal: float = field(default=0.0, repr=False)

    @property
    def relative(self) -> float:
        """The error's root mean square, over the reference's."""
        if not self.squared_signal:
            return float(self.squared_error > 0)
        return math.sqrt(self.squared_error / self.squared_signal)

    def trouble(self, tolerance: float) -> str:
        if self.saturated:
            return f"saturates {self.saturated:,} accumulators"
        if self.overflowed:
            return f"overflows fp16 in {self.overflowed:,} values"
        if self.relative > tolerance:
            return f"loses precision, with a relative error of {self.relative:.2%}"
        return ""

    def add(self, bits: np.ndarray, exponent: int, wanted: np.ndarray, has_fills: bool) -> None:
        wanted = np.asarray(wanted, np.float64).ravel()
        stored = fp16.decode(bits)
        counted = np.isfinite(wanted) & ~(is_filled(stored, wanted) & has_fills)
        errors = np.abs(np.ldexp(stored, -exponent) - wanted)[counted]
        self.overflowed += int(np.count_nonzero(fp16.is_infinite(bits) & counted))
        self.peak = max(self.peak, float(np.abs(wanted[counted]).max(initial=0)))
        self.worst = max(self.worst, float(errors.max(initial=0)))
        self.squared_error += float(np.square(errors).sum())
        self.squared_signal += float(np.square(wanted[counted]).sum())


def uses_fills(model: Model, samples: Samples) -> bool:
    """Whether a constant or an input is so large that it can only be a mask's."""
    constants = [x for sample in samples for x in sample.values()]
    constants += [x for node in model.graph.nodes() for x in constants_of(node)]
    return any((np.abs(x.astype(float)) >= FILL_LEVEL).any() for x in constants)


def constants_of(node: Node) -> list[np.ndarray]:
    """Those that may be a mask's fill, as weights cannot."""
    match op := node.op:
        case Constant():
            return [op.values]
        case Affine():
            return [op.scale, op.offset]
        case Pad():
            return [np.array(op.value)]
    return []


def compare_layers(
    engine: Engine,
    program: Program,
    probes: Sequence[Probe],
    samples: Samples,
    wanted: Reference,
    *,
    has_fills: bool,
    runs: list[Outputs] | None = None,
) -> list[LayerError]:
    """One row for each probe, and for each other layer that saturates, in the order of tasks.

    With `has_fills`, huge values are taken for those of a mask, and are no error. `runs` gains
    the outputs of each sample.
    """
    rows = [LayerError(probe.layer, probe.tensor.name) for probe in probes]
    saturated = np.zeros(program.task_count, np.int64)
    loaded = engine.load(program)
    for number, sample in enumerate(samples, 1):
        for tensor in program.inputs:
            loaded.write(tensor, as_elements(tensor, sample[tensor.name], f"input {tensor.name!r}"))
        done = engine.execute(loaded, label=f"item {number} of {len(samples)}, ")
        saturated += [counters.saturated for counters in done.counters]
        reference = wanted(sample)
        for row, probe in zip(rows, probes, strict=True):
            row.add(_read(loaded, probe), probe.exponent, reference[probe.tensor.name], has_fills)
        if runs is not None:
            runs.append({x.name: (loaded.read(x), reference[x.name]) for x in program.outputs})

    placed = [(probe.task, row) for probe, row in zip(probes, rows, strict=True)]
    for task in np.flatnonzero(saturated).tolist():
        layer = program.notes["layers"][task]
        if not any(row.layer == layer for _, row in placed):
            placed.append((task, LayerError(layer)))
        next(row for _, row in placed if row.layer == layer).saturated += int(saturated[task])
    return [row for _, row in sorted(placed, key=lambda pair: pair[0])]


def _read(loaded: LoadedProgram, probe: Probe) -> np.ndarray:
    tensor = probe.tensor
    raw = loaded.device.read_memory(loaded.request.bars[tensor.bar] + probe.offset, tensor.extent)
    return np.ndarray(tensor.layout, "<u2", raw, strides=tensor.strides).ravel()
