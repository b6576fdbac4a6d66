"""A short branch runs on a stream of its own, beside the long one, and the CUDA graph keeps that shape."""

from typing import Any

from torch.fx import Node

from burnish.graph.graph import Graph, aten, is_call, is_constant, value
from burnish.graph.streams import rejoin, side_stream
from burnish.rules.regions.calls import is_region, moves_nothing

_MOST_STREAMS = 3


def parallel_streams(graph: Graph) -> bool:
    depth: dict[Node, int] = {}
    for node in graph.fx.nodes:
        launches = node.op == "call_function" and not is_constant(node) and not moves_nothing(node)
        depth[node] = max((depth[x] for x in node.all_input_nodes), default=0) + launches
    streams: list[tuple[Node, Node]] = []  # Each with its last join.
    for join in list(graph.fx.nodes):
        for end in sorted(join.all_input_nodes, key=lambda x: depth.get(x, 0))[:-1]:
            if branch := _branch(end):
                _move_aside(graph, branch, join, streams)
    return bool(streams)


def _branch(end: Node) -> list[Node]:
    """The Regions that lead to `end` alone, in order."""
    branch: list[Node] = []
    while is_region(end) and len(end.users) == 1 and "stream" not in end.meta:
        branch.insert(0, end)
        end = next(x for x in end.all_input_nodes if not _is_blank(x))
    return branch


def _move_aside(graph: Graph, branch: list[Node], join: Node, streams: list[tuple[Node, Node]]) -> None:
    outside = list(dict.fromkeys(x for node in branch for x in node.all_input_nodes if x not in branch))
    held = [x for x in outside if not is_constant(x) and not _is_private(x)]
    memory = [x for x in held if _is_blank(x)]
    fork = max([graph.fx.find_nodes(op="placeholder")[-1], *(x for x in held if x not in memory)])
    between, node = [], fork.next
    while node is not join:
        between.append(node)
        node = node.next
    has_company = any(is_region(x) and x not in branch and "stream" not in x.meta for x in between)
    index = next((i for i, (_, last) in enumerate(streams) if last <= fork), len(streams))
    if not has_company or index == _MOST_STREAMS:
        return
    if index == len(streams):
        streams.append((_new_stream(graph, value(branch[0]).device, index + 1), join))
    stream = streams[index][0]
    mark = graph.fx.call_function(rejoin)
    fork.append(mark)
    graph.hoist([*outside, *branch], mark)
    graph.fx.erase_node(mark)
    for node in branch:
        node.meta["stream"] = stream.meta["name"]
    with graph.fx.inserting_before(join):
        joined = graph.fx.call_function(rejoin, (stream, branch[-1], *held))
    joined.meta = {"val": value(branch[-1]), "opaque": True, "joins": True}
    join.replace_input_with(branch[-1], joined)
    streams[index] = stream, joined


def _new_stream(graph: Graph, device: Any, number: int) -> Node:
    with graph.fx.inserting_before(next(iter(graph.fx.nodes))):
        node = graph.fx.call_function(side_stream, (device,))
    node.meta = {"val": None, "constant": True, "opaque": True, "name": f"stream{number}"}
    return node


def _is_private(x: Node) -> bool:
    return is_call(x, aten.empty_strided) and len(x.users) == 1


def _is_blank(x: Node) -> bool:
    return is_call(x, aten.empty_strided) or (is_call(x, aten.slice) and _is_blank(x.all_input_nodes[0]))
