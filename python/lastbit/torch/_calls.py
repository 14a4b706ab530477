"""What a node of Dynamo's graph is to lastbit, judged by its example values."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from lastbit import _adapters, _spellings
from lastbit.torch import _nodes, _operator, _private, _tape
from lastbit.torch._writes import memory_of

_MIRRORED = {"lt": "gt", "le": "ge", "eq": "eq", "ne": "ne", "gt": "lt", "ge": "le"}
_SIZE_QUESTIONS = ("size", "numel", "dim", len, torch.numel, torch.ops.aten.sym_size.int)
_NUMBERS = (int, float, torch.Size, *torch.types.py_sym_types)


@dataclass(frozen=True)
class Call:
    """A node that lastbit can record."""

    entry: tuple[Any, ...]  # as on a Tape, with nodes for its tensors and variable numbers
    target: Node | None = None  # what it writes to, which is then also its value
    is_view: bool = False  # its value shares an argument's memory


def example(node: Node) -> Any:
    """Dynamo's value for it, or AOTAutograd's."""
    return node.meta.get("example_value", node.meta.get("val"))


def is_tensor(x: Any) -> bool:
    return isinstance(x, Node) and isinstance(example(x), Tensor)


def is_number(node: Node) -> bool:
    return isinstance(example(node), _NUMBERS)


def tensors_in(node: Node) -> list[Tensor]:
    return [x for x in _private.tree_leaves(example(node)) if isinstance(x, Tensor)]


def asks_for_size(node: Node) -> bool:
    is_attribute = node.target is getattr and node.args[1] in ("shape", "ndim")
    return (is_attribute or node.target in _SIZE_QUESTIONS) and is_tensor(node.args[0])


def is_no_break(node: Node) -> bool:
    """Whether eager mode records it, though it has no Call."""
    return asks_for_size(node) or node.target in (operator.setitem, "__setitem__")


def is_numpys(node: Node) -> bool:
    """Dynamo runs NumPy's calls on tensors, through wrappers with such names."""
    home = getattr(node.target, "__module__", "")
    name = getattr(node.target, "__qualname__", type(node.target).__name__)
    return "numpy" in name and home == _private.numpy_wrappers


def read(node: Node) -> Call | None:
    """None unless the node, recorded alone, gives the dtype and shape that Dynamo saw."""
    if node.target is _nodes.gradient:
        name, args, _ = node.args
        return Call(_nodes.entry("core", name, args, {}))  # type: ignore[arg-type]
    tensors = [x for x in node.all_input_nodes if is_tensor(x)]
    if not can_join([example(x) for x in tensors]) or not all(
        is_tensor(x) or is_number(x) for x in node.all_input_nodes
    ):
        return None
    try:
        entry = _nodes.entry(*_spelling(node))
        if entry[1] == "__getitem__":  # recording it would fix the sizes
            return Call(entry, is_view=True) if _is_view(node, tensors) else None
        tape, inputs = _nodes.close("fuse", [map_arg(entry, example)], [("entry", 0)])
        recording, sizes = _operator.record_example(tape, inputs)
    except (TypeError, ValueError):
        return None
    if recording.written:
        target = [x for x in inputs if isinstance(x, Tensor)][recording.written[0]]
        return Call(entry, target=next(x for x in tensors if example(x) is target))
    if len(values := tensors_in(node)) != len(recording.result_types):
        return None
    for (dtype, shape), value in zip(recording.result_types, values, strict=True):
        is_alike = _operator.is_same_shape([sizes.get(n, n) for n in shape], value.shape)
        if not is_alike or dtype != _adapters.dtype_name(value.dtype):
            return None
    return Call(entry, is_view=_is_view(node, tensors))


def can_join(tensors: list[Tensor]) -> bool:
    devices = {x.device for x in tensors}
    is_dense = all(x.layout == torch.strided and not x.is_nested for x in tensors)
    return is_dense and len(devices) == 1 and devices.pop().type in ("cpu", "cuda", "meta")


def _is_view(node: Node, arguments: list[Node]) -> bool:
    return is_tensor(node) and memory_of(example(node)) in [
        memory_of(example(x)) for x in arguments
    ]


def _spelling(node: Node) -> tuple[Any, ...]:
    """The home, name and arguments of the call. A TypeError if lastbit has none."""
    target, args, kwargs = node.target, node.args, node.kwargs
    if target is _nodes.step:
        return args
    if target is getattr and args[1] == "T":
        return "transpose", "T", args[:1], {}
    if node.op == "call_method" and isinstance(target, str):
        if target.startswith("__"):
            return _operator_spelling(target.strip("_"), args)
        if _spellings.is_known(target):
            return "method", target, args, kwargs
    elif node.op == "call_function":
        if target is getattr(operator, name := getattr(target, "__name__", ""), None):
            return _operator_spelling(name.removesuffix("_"), args)
        name, is_method, swapped = _spellings._torch_name(target)
        return "method" if is_method else "function", name, args[::-1] if swapped else args, kwargs
    raise TypeError(f"fuse: lastbit has no operation {target}")


def _operator_spelling(name: str, args: tuple[Any, ...]) -> tuple[Any, ...]:
    if not is_tensor(args[0]):
        name, args = _MIRRORED.get(name, "r" + name.removeprefix("i")), args[::-1]
    if f"__{name}__" not in _tape.OPERATORS or name == "setitem":
        raise TypeError(f"fuse: lastbit has no operation {name}")
    if name == "getitem" and not _is_basic(args[1]):
        raise TypeError("fuse: indexing takes integers, slices, None and ...")
    return "operator", f"__{name}__", args, {}


def _is_basic(index: Any) -> bool:
    if isinstance(index, tuple):
        return all(map(_is_basic, index))
    if isinstance(index, slice):
        return _is_basic((index.start, index.stop, index.step))
    value = example(index) if isinstance(index, Node) else index
    return value is None or value is ... or type(value) in (int, torch.SymInt)
