"""The functions that stand for lastbit's calls in Dynamo's graph, on real or fake tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from lastbit import _adapters, _spelled_reductions
from lastbit.torch import _operator, _private, _seeds, _tape, _writes

# Their integers decide the result's shape.
_SHAPING_STEPS = {"reduce", "getitem", *_spelled_reductions.TAKE_AXES}


@torch.fx.has_side_effect
def enter(name: str, strict: bool, arguments: Sequence[Tensor]) -> None:
    """Marks the start of a fused function's nodes."""


@torch.fx.has_side_effect
def leave() -> None:
    """Marks their end."""


def step(home: str, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor | None:
    """One of lastbit's own calls, on its own. One that writes gives None."""
    if home == "random" and args[2] is None:
        args = (*args[:2], _seeds.tensor([args[0]]), *args[3:])
    writes = name.endswith("_") or name == "assign" or kwargs.get("out") is not None
    if name == "copy" and len(args) > 1:
        writes = args[1] is not None
    label = args[0] if name == "reduce" else name
    results = run(label, [entry(home, name, args, kwargs)], [] if writes else [("entry", 0)])
    return None if writes else results[0]


def gradient(name: str, args: Sequence[Any], likes: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """A step of lastbit's gradients, which has values only among the steps that it differentiates.

    So this only shows Dynamo the types of its results, and must be fused before the graph runs.
    """
    tensors = [x for x in _private.tree_leaves(args) if isinstance(x, Tensor)]
    if get_proxy_mode() is not None or not all(map(_private.is_fake, tensors)):
        raise RuntimeError(f"{name}: this use of torch.compile does not let lastbit fuse its steps")
    link = sum(x.sum() for x in tensors if x.requires_grad)
    return tuple(
        (torch.empty_like(x) + link).to(
            x.dtype if x.is_floating_point() else torch.get_default_dtype()
        )
        for x in likes
    )


def shaped(sizes: Sequence[Any]) -> Tensor:
    """A tensor to ask for its shape. A size is a number, or a tensor and one of its dimensions."""
    return torch.empty([n if isinstance(n, int) else n[0].size(n[1]) for n in sizes], device="meta")


def run(
    name: str, entries: Any, results: Any, orders: Sequence[Sequence[int]] | None = None
) -> tuple[Tensor, ...]:
    """A Tape with tensors and numbers still in their places.

    Each result's dimensions lie in memory in its order, which Dynamo may have relied on.
    """
    tape, inputs = close(name, entries, results)
    tensors = [x for x in inputs if isinstance(x, Tensor)]
    written = [tensors[k] for k in _operator.record_example(tape, inputs)[0].written]
    if len(entries) > 1:
        _writes.refuse_aliases(name, inputs, written)
    values = _writes.apply(tape, inputs, written)
    return tuple(values if orders is None else map(in_order, values, orders))


def order_of(x: Tensor) -> list[int]:
    """The dimensions that are longer than 1, from the outermost in memory."""
    long = [k for k in range(x.dim()) if _operator.example(x.shape[k]) > 1]
    return sorted(long, key=lambda k: -_operator.example(x.stride(k)))


def in_order(x: Tensor, order: Sequence[int]) -> Tensor:
    own = order_of(x)
    if own == list(order) or sorted(own) != sorted(order):  # a later unsqueeze_ changed the example
        return x
    axes = [*(k for k in range(x.dim()) if k not in order), *order]
    return x.permute(axes).contiguous().permute([axes.index(k) for k in range(x.dim())])


def entry(home: str, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """A call as on a Tape, but with its tensors and variable numbers, or their nodes, in place."""
    return home, name, tuple(map(_term, args)), tuple((key, _term(x)) for key, x in kwargs.items())


def _term(x: Any) -> Any:
    if isinstance(x, tuple | list):
        return ("tuple", *map(_term, x))
    if isinstance(x, slice):
        return ("slice", x.start, x.stop, x.step)
    if isinstance(x, torch.dtype):
        return ("dtype", _adapters.dtype_name(x))
    if x is ...:
        return ("...",)
    if x is None or isinstance(x, (Node, Tensor, int, float, str, *torch.types.py_sym_types)):
        return x
    raise TypeError(f"fuse: an argument must be a tensor or a real number, not {type(x).__name__}")


def close(name: str, entries: Any, results: Any) -> tuple[_tape.Tape, list[Any]]:
    """The Tape, and the inputs taken out of it."""
    inputs: list[Any] = []
    places: dict[int, int] = {}

    def closed(x: Any, shapes_result: bool = False) -> Any:
        if isinstance(x, torch.Size):
            x = ("tuple", *x)
        if isinstance(x, tuple | list):
            return [closed(item, shapes_result) for item in x]
        if isinstance(x, torch.SymBool):
            return bool(x)
        if isinstance(x, torch.SymInt) and shapes_result:
            return int(x)
        if not isinstance(x, Node | Tensor | torch.SymInt | torch.SymFloat):
            return x
        if places.setdefault(id(x), len(inputs)) == len(inputs):
            inputs.append(x)
        return ["input", places[id(x)]]

    steps = [closed(call, call[1].strip("_") in _SHAPING_STEPS) for call in entries]
    return _tape.Tape(name, steps, closed(results)), inputs
