"""State that stays on the device: the buffer of one run's output is the next run's input."""

from collections.abc import Mapping
from dataclasses import replace

from openane.isa.errors import InputError
from openane.isa.program import Program, Tensor
from openane.runtime.loader import LoadedProgram


class State:
    """After each run, each pair's BARs trade addresses, so nothing is copied.

    No program has to allow for its output overwriting its input, and a fault leaves the state as
    it was. A pair that shares one buffer already is updated in place.
    """

    def __init__(self, program: Program, pairs: Mapping[str, str]) -> None:
        if not isinstance(pairs, Mapping):
            raise InputError("state must map inputs to outputs, as in {'cache': 'next_cache'}")
        self.inputs = {name: _find(program.inputs, name, "input") for name in pairs}
        self.outputs = {name: _find(program.outputs, name, "output") for name in pairs.values()}
        if len(self.outputs) < len(self.inputs):
            raise InputError("one output cannot be the state of two inputs")
        self._pairs = [(self.inputs[old], self.outputs[new]) for old, new in pairs.items()]
        for old, new in self._pairs:
            _check_pair(program, old, new)

    def tensor(self, name: str) -> Tensor:
        return _find(tuple(self.inputs.values()), name, "state")

    def advance(self, loaded: LoadedProgram) -> None:
        bars = list(loaded.request.bars)
        for old, new in self._pairs:
            bars[old.bar], bars[new.bar] = bars[new.bar], bars[old.bar]
        loaded.request = replace(loaded.request, bars=tuple(bars))


def _find(tensors: tuple[Tensor, ...], name: str, kind: str) -> Tensor:
    for tensor in tensors:
        if tensor.name == name:
            return tensor
    names = ", ".join(repr(each.name) for each in tensors) or "none"
    raise InputError(f"there is no {kind} {name!r}; the program has {names}")


def _check_pair(program: Program, old: Tensor, new: Tensor) -> None:
    refusal = f"output {new.name!r} cannot be the state of input {old.name!r}"
    if old.shape != new.shape:
        raise InputError(f"{refusal}: their shapes are {new.shape} and {old.shape}")
    pointers = program.bars[old.bar], program.bars[new.bar]
    rooms = {program.buffers[each.buffer].size - each.offset for each in pointers}
    is_alike = (old.layout, old.strides, old.dtype) == (new.layout, new.strides, new.dtype)
    if not is_alike or len(rooms) > 1:
        raise InputError(f"{refusal}: they lie differently in memory")
    buffers = {each.buffer for each in pointers}
    bars = {bar for bar, pointer in program.bars.items() if pointer.buffer in buffers}
    users = [each for each in (*program.inputs, *program.outputs) if each.bar in bars]
    is_alone = bars == {old.bar, new.bar} and len(users) == 2
    if pointers[0] != pointers[1] and (len(buffers) == 1 or not is_alone):
        raise InputError(f"{refusal}: each needs a buffer of its own")
