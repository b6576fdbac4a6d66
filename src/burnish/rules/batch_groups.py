"""A grouped 1x1 convolution over heads that were copied into its channels reads them where they lie."""

from burnish.graph.graph import Graph, aten, is_call, operand, value
from burnish.rules.layers import fixed_layer


def batch_groups(graph: Graph) -> bool:
    changed = False
    for node in graph.calls(aten.conv1d):
        layer = fixed_layer(node)
        if not layer or not layer.is_pointwise or not is_call(layer.input, aten.reshape):
            continue
        heads, shape = operand(layer.input, 0), value(layer.input).shape
        split = (shape[0], layer.groups, value(layer.weight).shape[1], shape[-1])
        if len(shape) != 3 or value(heads).shape != split or value(heads).is_contiguous():
            continue
        weight = graph.add(node, aten.reshape.default, layer.weight, [layer.groups, -1, split[2]])
        mixed = graph.add(node, aten.einsum.default, "bgkc,gnk->bgnc", [heads, weight])
        if layer.bias:
            bias = graph.add(node, aten.reshape.default, layer.bias, [layer.groups, -1, 1])
            mixed = graph.add(node, aten.add.Tensor, mixed, bias)
        for reader in [user for user in node.users if is_call(user, aten.reshape)]:
            reader.update_arg(0, mixed)  # Groups and channels need not lie together in between.
        graph.replace(node, graph.add(node, aten.reshape.default, mixed, list(value(node).shape)))
        changed = True
    graph.prune()
    return changed
