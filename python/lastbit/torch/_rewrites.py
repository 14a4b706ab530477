"""Less time on the host for the calls that the backend leaves to PyTorch."""

from typing import Any

import torch
from torch.fx import Graph, Node

aten = torch.ops.aten

_RESHAPES = (aten.view.default, aten._unsafe_view.default)
# A method of tensors takes a microsecond less than torch.ops. These have the same arguments.
_METHODS: dict[Any, str] = dict.fromkeys(_RESHAPES, "view") | {
    overload: overload.overloadpacket.__name__
    for overload in (
        *(aten.t.default, aten.transpose.int, aten.permute.default, aten.expand.default),
        *(aten.unsqueeze.default, aten.squeeze.dim, aten.select.int, aten.detach.default),
        *(aten.mm.default, aten.bmm.default, aten.addmm.default),
    )
}


def _shorten_views(node: Node) -> None:
    source: Any = node.args[0] if node.args else None
    inner = getattr(source, "target", None)
    if node.target in _RESHAPES and inner in _RESHAPES:
        node.update_arg(0, source.args[0])
    elif node.target is inner is aten.t.default:
        node.replace_all_uses_with(source.args[0], lambda user: user.op != "output")


def shorten_calls(graph: Graph) -> None:
    for node in graph.nodes:
        _shorten_views(node)
    for node in reversed(graph.nodes):
        if not node.users and node.target in (*_METHODS, aten.scalar_tensor.default):
            graph.erase_node(node)
        elif node.target is aten._unsafe_view.default and any(x.op == "output" for x in node.users):
            continue  # autograd would refuse a write to a true view
        elif node.target in _METHODS:
            node.op, node.target = "call_method", _METHODS[node.target]
