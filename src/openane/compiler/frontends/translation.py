"""What the readers have in common: translating a model node by node.

Only an `InputError` refuses a node. A reader checks each node against its format's definition, and
the builders in `ops/` check shapes and ranges, so any other exception is a bug of ours.
"""

import difflib
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from openane.compiler.errors import about, expect, locating_bugs
from openane.compiler.frontends.input_shapes import InputSizes
from openane.compiler.frontends.refusals import Refusal, describe
from openane.compiler.ir.bounds import bounds
from openane.compiler.ir.coding import Coding
from openane.compiler.ir.graph import Graph, Interval, Model, Node, name_layer
from openane.compiler.ir.operations import Activation, Compare, Constant, Conv, Movement, Shape
from openane.compiler.limits import EXACT_INTEGERS
from openane.compiler.ops.arithmetic import wrapped
from openane.compiler.ops.shaping import as_node, placeholder, reshape
from openane.isa.errors import InputError

MAX_MODEL_BYTES = 2 << 30


def check_shape(x: Node, declared: Sequence[object]) -> None:
    """A result must have the shape that the model gives it, where that is a number above 0."""
    sizes = [int(n) if isinstance(n, int | float | np.number) and n > 0 else None for n in declared]
    given = [size for size in x.shape if size != 1]
    if None in sizes:
        fits = len(sizes) != x.ndim or all(
            n in (None, m) for n, m in zip(sizes, x.shape, strict=True)
        )
    else:
        fits = given == [size for size in sizes if size != 1]
    if not fits:
        shape = ", ".join(str(size or "?") for size in sizes)
        raise InputError(f"its result has the shape {x.shape}, but the model declares ({shape})")


def _range_of(kind: np.dtype) -> Interval:
    return (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)


def _assign_codings(node: Node, codings: Sequence[Coding]) -> None:
    """Give each new convolution with the model's own weights the first coding that they have."""
    stack, seen = [node], set()
    while stack:
        if (each := stack.pop()).layer or each in seen:
            continue
        seen.add(each)
        stack.extend(each.inputs)
        if isinstance(op := each.op, Conv) and op.is_learnt:
            spread = (x.repeated(len(op.weights)) for x in codings)
            fitting = (x for x in spread if x.form == "sparse" or x.codes(op.weights) is not None)
            each.op = replace(op, coding=next(fitting, None))


class Translation:
    """A model's tensors so far, each a node or a constant array, and the nodes that were refused.

    A tensor that could not be made is None, and what reads it is passed over.
    """

    def __init__(self, shapes: Mapping[str, Shape | InputError], sizes: InputSizes) -> None:
        """An input whose shape is an error matters only if the part that is wanted reads it."""
        self.part, self._sizes = sizes.part, sizes
        self.values: dict[str, Any] = dict.fromkeys(shapes)
        self.types: dict[str, np.dtype | None] = {}
        """The type of each run-time tensor, if it holds integers or truth values."""
        self.notes: dict[str, Any] = {}
        self.fixed: dict[str, float] = {}
        self._inputs: dict[str, Node] = {}
        self._unresolved = {x: y for x, y in shapes.items() if isinstance(y, InputError)}
        self._integers: dict[Node, Interval] = {}
        self._codings: dict[str, list[Coding]] = {}
        self._refused: list[Refusal] = []
        self._kinds: dict[str, str] = {}
        self._sources: list[Sequence[str]] = []
        """What each of the model's outermost nodes reads."""
        self._steps: dict[str, int] = {}
        """The number of the one that makes each tensor."""
        self._depth = 0
        """Above 0 within another node, as in the branch of an `If`."""
        for name, shape in shapes.items():
            if not isinstance(shape, InputError):
                self.add_input(name, shape)
        if unknown := [name for name in self.part.fixed if name not in self._inputs]:
            names = ", ".join(map(repr, shapes))
            raise InputError(f"there is no input {unknown[0]!r} to fix; the model has {names}")

    def add_input(self, name: str, shape: Shape) -> None:
        self.values[name] = self._inputs[name] = placeholder(name, shape)

    def add_state(self, name: str, shape: Shape) -> None:
        """An input that the model keeps from run to run. It starts as zeros."""
        expect(shape and min(shape) > 0, f"state {name!r} has the shape {shape}")
        self.add_input(name, shape)
        self.notes.setdefault("optional", []).append(name)

    def update_state(self, name: str, value: Any) -> None:
        """The value becomes an output, and later nodes read it."""
        expect(name in self._inputs, f"{name!r} is not a state")
        made = reshape(as_node(value), self._inputs[name].shape)
        self.values[name] = self.values[f"next_{name}"] = made
        self.notes.setdefault("state", {})[name] = f"next_{name}"

    def declare(self, name: str, kind: np.dtype | None) -> None:
        """Give an input's type, or None unless it is one of integers or truth values."""
        self.types[name] = kind
        if name in self.part.fixed:
            self.fix(name, self.part.fixed[name])

    def fix(self, name: str, value: float) -> None:
        """Make a declared input a constant."""
        shape, kind = self._inputs.pop(name).shape, self.types[name]
        low, high = (-math.inf, math.inf) if kind is None else _range_of(kind)
        if not low <= value <= high or (kind is not None and value % 1):
            raise InputError(f"input {name!r} is {kind}, so it cannot be {value:g}")
        self.values[name] = np.full(shape, value, kind or np.float32)
        self.fixed[name] = value if kind is None else int(value)

    def inputs_of_pixels(self) -> dict[str, str]:
        """Bytes on three axes or more are taken for a picture. Gives the order of its colours."""
        of_bytes = (name for name in self._inputs if self.types.get(name) == np.uint8)
        return {name: "RGB" for name in of_bytes if len(self._inputs[name].shape) > 2}

    @property
    def _integer_inputs(self) -> dict[str, Interval]:
        kinds = {name: self.types.get(name) for name in self._inputs}
        return {name: _range_of(kind) for name, kind in kinds.items() if kind is not None}

    def exact(self, x: object, kind: np.dtype | None) -> None:
        """Note that a tensor is read or given out as integers of this type, if it is one."""
        if isinstance(x, Node) and kind is not None and kind.kind != "b":
            self._integers[x] = _range_of(kind)

    def counted(
        self, result: Any, kind: np.dtype | None, operands: Sequence[tuple[Any, np.dtype | None]]
    ) -> Any:
        """An operation's result as its type holds it. Arithmetic on integers has to be exact."""
        if kind is None or not isinstance(result, Node):
            return result
        origin = result
        while isinstance(origin.op, Movement) and not origin.layer:
            origin = origin.inputs[0]
        if origin.layer or isinstance(origin.op, Constant):
            return result  # nothing was computed
        # Rounding cannot move a large integer across a small constant.
        level = result.inputs[1].op if isinstance(result.op, Compare) else None
        is_small = isinstance(level, Constant) and (np.abs(level.values) < EXACT_INTEGERS).all()
        if not is_small and not (isinstance(result.op, Activation) and kind.kind == "b"):
            for operand in operands:
                self.exact(*operand)
        if kind.kind != "b" and kind.itemsize == 1:
            low, high = _range_of(kind)
            least, most = bounds([result], self._integer_inputs)[result]
            if least < low or most > high:
                self.exact(result, np.dtype(np.int64))
                return wrapped(result, int(low))
        self.exact(result, kind)
        return result

    def _refuse(self, name: str, kind: str, reason: str) -> None:
        self._refused.append(Refusal(name, kind, reason, len(self._sources) - 1))

    def add(
        self,
        name: str,
        kind: str,
        sources: Iterable[str],
        results: Sequence[str],
        build: Callable[[], Any] | str | None,
        codings: Callable[[], list[Coding]] = list,
        declared: Callable[[str], Shape | None] = lambda _: None,
    ) -> None:
        """Translate one node with `build`, which is None for an unknown kind, or else a reason.

        `codings` gives the compressed forms that the node's own constants may have. With the shapes
        that are `declared` for its results, the nodes after a refused one are checked too.
        """
        sources, earlier = [source for source in sources if source], len(self._refused)
        if not self._depth:
            self._steps |= dict.fromkeys(results, len(self._sources))
            self._sources.append(sources)
        made = self._attempt(name, kind, sources, results, build)
        forms = self._build(name, kind, codings) if made else []
        forms += [each for source in sources for each in self._codings.get(source, ())]
        reads = [x for x in sources if isinstance(self.values.get(x), Node) and x in self._steps]
        self._refused[earlier:] = [
            replace(each, reads=list(dict.fromkeys(reads)), writes=list(results))
            for each in self._refused[earlier:]
        ]
        self.values |= dict.fromkeys(results)
        for result, value in zip(results, made, strict=False):
            self._keep(name, kind, result, value, forms)
        for result in filter(None, results):
            if not made and (shape := declared(result)) is not None:
                self.values[result] = placeholder(result, shape)
            if result in self.part.inputs:
                self._cut(result)

    def _attempt(
        self,
        name: str,
        kind: str,
        sources: Sequence[str],
        results: Sequence[str],
        build: Callable[[], Any] | str | None,
    ) -> list[Any]:
        """A node's results. There are none if it cannot be built, or reads what could not be."""
        made = []
        if not callable(build):
            self._refuse(name, kind, build or "this operation is not supported")
        elif missing := [source for source in sources if source not in self.values]:
            self._refuse(name, kind, f"it reads '{missing[0]}', which nothing before it produces")
        elif all(self.values[source] is not None for source in sources):
            made = self._build(name, kind, build)
            if made and (extra := [result for result in results[len(made) :] if result]):
                self._refuse(name, kind, f"its output '{extra[0]}' is not supported")
        return made

    def _keep(self, name: str, kind: str, result: str, value: Any, forms: list[Coding]) -> None:
        """New nodes get the layer's name. A constant passes its codings on to its readers."""
        if isinstance(value, Node) and isinstance(value.op, Constant):
            value = value.op.values.astype(self.types.get(result) or value.op.values.dtype)
        if isinstance(value, Node):
            if not value.layer:
                value.tensor = result
                self._kinds[name] = kind
            _assign_codings(value, forms)
            name_layer(value, name)
        else:
            self._codings[result] = forms
        self.values[result] = value

    def _cut(self, name: str) -> None:
        shape = self._sizes.of_cut(name, getattr(self.values[name], "shape", None))
        self.add_input(name, shape)
        self._codings.pop(name, None)

    def _build(self, name: str, kind: str, build: Callable[[], Any]) -> list[Any]:
        self._depth += 1
        try:
            with np.errstate(all="ignore"), locating_bugs(f"the translation of {name!r} ({kind})"):
                made = build()
        except InputError as error:
            self._refuse(name, kind, str(error))
        else:
            return list(made) if isinstance(made, list | tuple) else [made]
        finally:
            self._depth -= 1
        return []

    def model(self, outputs: Mapping[str, str]) -> Model:
        """`outputs` gives the tensor for each of the model's own outputs, by that one's name."""
        for tensor in (*self.part.inputs, *self.part.outputs):
            if tensor not in self.values:
                close = difflib.get_close_matches(tensor, [x for x in self.values if x], 1)
                hint = "".join(f"; did you mean {name!r}?" for name in close)
                raise InputError(f"the model has no tensor {tensor!r}{hint}")
        outputs = {**outputs, **{name: name for name in self.notes.get("state", {}).values()}}
        if self.part.outputs:
            outputs = {name: name for name in self.part.outputs}
            self.notes.pop("class_labels", None)
        self._check(outputs.values())
        nodes = {}
        for name, tensor in outputs.items():
            if not isinstance(value := self.values.get(tensor), Node | np.ndarray | np.generic):
                raise InputError(f"nothing produces a tensor for the output '{name}'")
            with about(f"output '{name}'"):
                nodes[name] = as_node(value)
            self.exact(nodes[name], self.types.get(tensor))
            name_layer(nodes[name], name)
        if self.part.inputs or self.part.outputs:
            used = set(Graph((), nodes).nodes())
            if idle := [x for x in self.part.inputs if self._inputs.get(x) not in used]:
                raise InputError(f"no output depends on the tensor {idle[0]!r}")
            self._inputs = {name: x for name, x in self._inputs.items() if x in used}
        state = self.notes.pop("state", {}).items()
        noted = {
            "state": {old: new for old, new in state if old in self._inputs and new in nodes},
            "optional": [name for name in self.notes.pop("optional", ()) if name in self._inputs],
            "fixed": self.fixed,
        }
        notes = {"operations": sorted({*self._kinds.values()}), **self.notes}
        notes |= {key: value for key, value in noted.items() if value}
        graph = Graph(tuple(self._inputs.values()), nodes)
        return Model(graph, notes, self._integers, self._integer_inputs, self._kinds)

    def _check(self, outputs: Collection[str]) -> None:
        """Of a part, only the nodes and the inputs that it needs can be at fault."""
        needed, stack = set(outputs), list(outputs)
        while stack:
            if (name := stack.pop()) in self._steps and name not in self.part.inputs:
                stack += (new := set(self._sources[self._steps[name]]) - needed)
                needed |= new
        for name in needed & self._unresolved.keys():
            raise self._unresolved[name]
        steps = {self._steps.get(name) for name in needed.difference(self.part.inputs)}
        is_whole = not (self.part.inputs or self.part.outputs)
        if refused := [each for each in self._refused if is_whole or each.step in steps]:
            raise InputError(describe(refused, set[str]().union(*self._sources)))
        if not outputs:
            raise InputError("the model has no outputs")
