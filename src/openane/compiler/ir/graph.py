"""The graph form that every front end produces and every pass rewrites.

A node is one operation and the one tensor that it yields. Tensors have any rank and fixed shapes.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from openane.compiler.errors import Unsupported
from openane.compiler.ir.operations import Input, Operation, Shape
from openane.compiler.limits import MAX_ELEMENTS

Interval = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)


def check_size(shape: Shape, what: str = "a tensor") -> None:
    """Whatever takes time or memory by a size that the model chose must call this first."""
    if math.prod(shape) > MAX_ELEMENTS:
        raise Unsupported(f"{what} of shape {shape} is too large for the engine's memory")


@dataclass(eq=False)
class Node:
    """`layer` names the model's layer that this is part of, and `tensor` the model's tensor that
    equals `2 ** -exponent` times this one, if there is one."""

    op: Operation
    inputs: tuple["Node", ...] = field(repr=False)
    shape: Shape
    layer: str = ""
    tensor: str = ""
    exponent: int = 0

    def __post_init__(self) -> None:
        check_size(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def with_op(self, op: Operation, inputs: Iterable["Node"] | None = None) -> "Node":
        """A node of the same layer and shape with another operation, and perhaps other inputs."""
        return Node(op, self.inputs if inputs is None else tuple(inputs), self.shape, self.layer)

    def with_inputs(self, inputs: Iterable["Node"]) -> "Node":
        return self.with_op(self.op, inputs)


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Node, ...]
    outputs: Mapping[str, Node]

    @property
    def named_inputs(self) -> dict[str, Node]:
        return {node.op.name: node for node in self.inputs if isinstance(node.op, Input)}

    def nodes(self) -> list[Node]:
        """The inputs and all that the outputs need, each node after its sources."""
        done = dict.fromkeys(self.inputs)
        stack = list(reversed(list(self.outputs.values())))
        while stack:
            if missing := [each for each in stack[-1].inputs if each not in done]:
                stack.extend(reversed(missing))
            else:
                done[stack.pop()] = None
        return list(done)

    def readers(self) -> dict[Node, list[Node | None]]:
        """What reads each node. None stands for an output."""
        found: dict[Node, list[Node | None]] = {node: [] for node in self.nodes()}
        for node in found:
            for source in dict.fromkeys(node.inputs):
                found[source].append(node)
        for node in self.outputs.values():
            found[node].append(None)
        return found

    def with_ops(self, ops: Mapping[Node, Operation]) -> "Graph":
        """The same graph, with other operations for some of its nodes."""
        new: dict[Node, Node] = {}
        for node in self.nodes():
            inputs = tuple(new[each] for each in node.inputs)
            new[node] = replace(node, op=ops.get(node, node.op), inputs=inputs)
        return self.mapped(new)

    def mapped(self, new: Mapping[Node, Node]) -> "Graph":
        outputs = {name: new[node] for name, node in self.outputs.items()}
        return Graph(tuple(new[node] for node in self.inputs), outputs)


def name_layer(node: Node, layer: str) -> None:
    """Give a layer's name to the nodes that were just made for it."""
    stack = [node]
    while stack:
        if not (each := stack.pop()).layer:
            each.layer = layer or "unnamed"
            stack.extend(each.inputs)


@dataclass(frozen=True)
class Model:
    """A graph, and what the compiled program's notes will say of it.

    `integers` are the tensors that have to be exact, and `integer_inputs` the inputs that hold
    whole numbers or truth values; each with the range of its type.
    """

    graph: Graph
    notes: Mapping[str, object] = field(default_factory=dict)
    integers: Mapping[Node, Interval] = field(default_factory=dict)
    integer_inputs: Mapping[str, Interval] = field(default_factory=dict)
    kinds: Mapping[str, str] = field(default_factory=dict)
    """Each layer's operation, in the words of the model's format."""
    pictures: Mapping[str, str] = field(default_factory=dict)
    """The inputs that take pixels from 0 to 255, each with its order of colours: RGB or BGR."""
    assumed: tuple[str, ...] = ()
    """The inputs whose free first axis nothing has given a size."""
