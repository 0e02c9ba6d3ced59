"""What depends on what in an ONNX graph, whose nodes may hold graphs of their own."""

from collections.abc import Iterable, Iterator, Sequence

import onnx


def reads_of(node: onnx.NodeProto) -> set[str]:
    """The tensors that a node reads, in its subgraphs too."""
    graphs = [each.g for each in node.attribute if each.HasField("g")]
    inner = (reads_of(each) for graph in graphs for each in graph.node)
    own = {name for graph in graphs for each in graph.node for name in each.output}
    own |= {each.name for graph in graphs for each in (*graph.initializer, *graph.input)}
    ends = {each.name for graph in graphs for each in graph.output}
    return {*node.input, *ends.union(*inner) - own}


def needed_nodes(
    nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]
) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that the outputs depend on, each after its sources, and the tensors in use."""
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    used = set(outputs)
    order: dict[int, None] = {}
    entered = set()
    stack = sorted((producers[name] for name in used if name in producers), reverse=True)
    while stack:
        if (index := stack[-1]) in entered:
            order[stack.pop()] = None
            continue
        entered.add(index)
        used |= (reads := reads_of(nodes[index]))
        stack += sorted({producers[x] for x in reads if x in producers} - entered, reverse=True)
    return [nodes[index] for index in order], used


def switches(graph: onnx.GraphProto, behind: dict[str, set[str]]) -> Iterator[set[str]]:
    """For each `If`, the inputs that decide it. `behind` has those on which each tensor depends."""
    for node in graph.node:
        if node.op_type == "If" and node.input:
            yield behind.get(node.input[0], set())
        for attribute in (each for each in node.attribute if each.HasField("g")):
            yield from switches(attribute.g, behind)
        reads = () if node.op_type in ("Shape", "Size") else reads_of(node)
        behind |= dict.fromkeys(node.output, set[str]().union(*(behind.get(x, ()) for x in reads)))
