"""Work that depends on the weights alone is done once, when they load."""

from burnish.graph.graph import Graph, is_constant, make_constant


def fold_constants(graph: Graph) -> bool:
    foldable = [node for node in graph.independent() if not is_constant(node)]
    for node in foldable:
        make_constant(node)
    return bool(foldable)
