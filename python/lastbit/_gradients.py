"""Gradients. Each is a fused function, whose backward pass recomputes from the inputs.

An argument may be a nest of arrays, and then its gradient is a nest of the same form. With
`has_aux`, f returns a pair of its output and anything else, which is passed on as in JAX.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from lastbit import _core
from lastbit._fuse import Fused

Function = Callable[..., Any]
Argnums = int | Sequence[int]
_PLAIN = (_core.Value, float, int)  # certainly no nests


def derivative(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Fused[..., Any]:
    """The derivative of f at each element, in the output's shape. f has no `sum`."""
    return _transform("derivative", f, argnums, has_aux)


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Fused[..., Any]:
    """The gradient of the sum of f's output, in the argument's shape and dtype."""
    return _transform("grad", f, argnums, has_aux)


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Fused[..., Any]:
    """f's own output, and the gradient of its sum."""
    return _transform("value_and_grad", f, argnums, has_aux)


def vjp(
    f: Function, args: Sequence[Any], cotangents: Any, out: Any = None, has_aux: bool = False
) -> tuple[Any, ...]:
    """A gradient per argument (None unless it is a float), given a cotangent per output."""
    arguments = (f, _as_tuple(args), _as_tuple(cotangents))
    steps = partial(_with_aux, "vjp", _vjp) if has_aux else _vjp
    gradients: tuple[Any, ...] = _core.call_fused(steps, "vjp", arguments, {}, out)
    return gradients


def jvp(f: Function, args: Sequence[Any], tangents: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """f's outputs and their tangents, given a tangent per argument. None is a zero tangent."""
    arguments = (f, _as_tuple(args), _as_tuple(tangents))
    steps = partial(_with_aux, "jvp", _jvp) if has_aux else _jvp
    results: tuple[Any, ...] = _core.call_fused(steps, "jvp", arguments, {}, None)
    return results


def _transform(name: str, f: Function, argnums: Argnums, has_aux: bool) -> Fused[..., Any]:
    if not callable(f):
        raise TypeError(f"{name}: f must be callable, not {type(f).__name__}")
    several = isinstance(argnums, (tuple, list))
    places = tuple(map(operator.index, _as_tuple(argnums)))
    if has_aux:
        return Fused(
            partial(_with_aux, name, partial(_differentiate, name), f, places, several), name
        )
    return Fused(partial(_differentiate, name, f, places, several), name)


def _with_aux(name: str, transform: Function, f: Function, /, *args: Any, **kwargs: Any) -> Any:
    others = []

    def output(*arguments: Any, **keywords: Any) -> Any:
        pair = f(*arguments, **keywords)
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(
                f"{name}: with has_aux, f must return a pair, not {type(pair).__name__}"
            )
        others.append(pair[1])
        return pair[0]

    result = transform(output, *args, **kwargs)
    if name == "value_and_grad":
        return (result[0], others[0]), result[1]
    return (*result, others[0]) if name == "jvp" else (result, others[0])


def _differentiate(
    name: str, f: Function, places: tuple[int, ...], several: bool, /, *args: Any, **kwargs: Any
) -> Any:
    for place in places:
        if not -len(args) <= place < len(args):
            raise ValueError(f"{name}: argnums has {place}, but {len(args)} arguments were given")
    if _are_plain(args):  # as below, without the work for nests
        arguments, watched = _watch(name, args, [place % len(args) for place in places])
        value = f(*arguments, **kwargs)
        gradients = _slopes(name, value, watched)
    else:
        nests = _Nests(name, args)
        chosen = [nests.differentiable(place % len(args)) for place in places]
        wanted = list(dict.fromkeys([k for leaves in chosen for k in leaves]))
        value, watched = nests.call(f, wanted, kwargs)
        like = nests.like(wanted, _slopes(name, value, watched))
        gradients = [like[place] for place in places]
    result = tuple(gradients) if several else gradients[0]
    return (value, result) if name == "value_and_grad" else result


def _slopes(name: str, value: Any, watched: list[Any]) -> Sequence[Any]:
    if value is None or isinstance(value, (tuple, list, dict)):
        raise TypeError(f"{name}: f must return one array, not {type(value).__name__}")
    if name == "derivative":
        return [_core.derivative(value, x) for x in watched]
    return _core.vjp(name, (value,), (1.0,), watched)


def _vjp(f: Function, args: tuple[Any, ...], cotangents: Any) -> tuple[Any, ...]:
    arguments = _Nests("vjp", args)
    wanted = [k for k, x in enumerate(arguments.leaves) if _is_float(x)]
    value, watched = arguments.call(f, wanted, {})
    if watched:
        _core.require_seeds("vjp", watched[0])
    outputs = _Nests("vjp", _as_tuple(value))
    factors = outputs.matching(cotangents, "cotangents", "outputs")
    used = [k for k, factor in enumerate(factors) if factor is not None]
    values, weights = [outputs.leaves[k] for k in used], [factors[k] for k in used]
    return tuple(arguments.like(wanted, _core.vjp("vjp", values, weights, watched)))


def _jvp(f: Function, args: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
    arguments = _Nests("jvp", args)
    factors = arguments.matching(tangents, "tangents", "arguments")
    wanted = [k for k, factor in enumerate(factors) if factor is not None]
    value, watched = arguments.call(f, wanted, {})
    outputs = _Nests("jvp", _as_tuple(value))
    used = [k for k, x in enumerate(outputs.leaves) if not isinstance(x, (str, type(None)))]
    values, directions = [outputs.leaves[k] for k in used], [factors[k] for k in wanted]
    results = outputs.like(used, _core.jvp(values, watched, directions))
    return value, tuple(results) if isinstance(value, (tuple, list)) else results[0]


class _Nests:
    """Several values, each an array, a number or a nest of those, and all their leaves in a row."""

    def __init__(self, name: str, values: Sequence[Any]) -> None:
        self.name, self.values = name, values
        self.is_flat = _are_plain(values)
        if self.is_flat:
            self.leaves = list(values)
            return
        self.are_nests = [_is_nest(value) for value in values]
        self.leaves, self.starts = [], [0]
        for value, is_nest in zip(values, self.are_nests, strict=True):
            self.leaves += _core.leaves_of(value) if is_nest else [value]
            self.starts.append(len(self.leaves))

    def differentiable(self, place: int) -> list[int]:
        """The leaves of that value. A nest may also hold counts, names and the like."""
        if self.is_flat:
            return [place]
        span = range(self.starts[place], self.starts[place + 1])
        return [k for k in span if not self.are_nests[place] or _is_float(self.leaves[k])]

    def rebuilt(self, leaves: list[Any]) -> list[Any]:
        if self.is_flat:
            return leaves
        return [
            _core.with_leaves(value, leaves[self.starts[k] : self.starts[k + 1]])
            if self.are_nests[k]
            else leaves[self.starts[k]]
            for k, value in enumerate(self.values)
        ]

    def like(self, places: list[int], entries: Sequence[Any]) -> list[Any]:
        """The same nests with these entries at those leaves, and None at the others."""
        leaves: list[Any] = [None] * len(self.leaves)
        for k, entry in zip(places, entries, strict=True):
            leaves[k] = entry
        return self.rebuilt(leaves)

    def matching(self, others: Sequence[Any], what: str, of: str) -> list[Any]:
        """The leaves of nests like these, in which None may stand for a whole one."""
        if len(others) != len(self.values):
            count = len(self.values)
            raise ValueError(f"{self.name}: {len(others)} {what} were given for {count} {of}")
        if self.is_flat:
            return list(others)
        leaves: list[Any] = []
        for value, is_nest, other in zip(self.values, self.are_nests, others, strict=True):
            leaves += _matched(self.name, value, other, what) if is_nest else [other]
        return leaves

    def call(self, f: Function, wanted: list[int], kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
        """f's value on these arguments, and a stand-in to differentiate by for each wanted leaf."""
        leaves, watched = _watch(self.name, self.leaves, wanted)
        arguments = self.rebuilt(leaves)
        value = f(*arguments, **kwargs)
        for k, argument in enumerate(() if self.is_flat else arguments):
            if self.are_nests[k] and argument is not self.values[k]:
                before = leaves[self.starts[k] : self.starts[k + 1]]
                if list(map(id, _core.leaves_of(argument))) != list(map(id, before)):
                    raise TypeError(f"{self.name}: f changes argument {k}, which it is taken by")
        return value, watched


def _are_plain(values: Sequence[Any]) -> bool:
    return all(map(isinstance, values, repeat(_PLAIN)))


def _is_nest(x: Any) -> bool:
    """A list of numbers is not: it counts as one array."""
    if isinstance(x, (tuple, list)):
        return any(_is_nest(entry) or _is_array(entry) for entry in x)
    return isinstance(x, dict) or (not _is_array(x) and hasattr(x, "__dataclass_fields__"))


def _matched(name: str, nest: Any, other: Any, what: str) -> list[Any]:
    """The entries of `other` in the order of the nest's leaves. A dict's go by key."""
    leaves = _core.leaves_of(nest)
    if other is None:
        return [None] * len(leaves)
    if len(leaves) == 1 and leaves[0] is nest:
        return [other]
    entries, others = _core.entries_of(nest), _core.entries_of(other)
    if others is None or entries is None or entries.keys() != others.keys():
        raise ValueError(f"{name}: the {what} are not nested like the values that they belong to")
    return [x for key, entry in entries.items() for x in _matched(name, entry, others[key], what)]


def _watch(name: str, args: Iterable[Any], places: list[int]) -> tuple[list[Any], list[Any]]:
    """The arguments to call f with, and a stand-in to differentiate by for each place."""
    arguments = list(args)
    watched = {}
    for place in places:
        if place not in watched:
            arguments[place], watched[place] = _core.watch(name, arguments[place])
    return arguments, [watched[place] for place in places]


def _is_array(x: Any) -> bool:
    return isinstance(x, _core.Value) or (hasattr(x, "shape") and not isinstance(x, np.generic))


def _is_float(x: Any) -> bool:
    is_value = isinstance(x, (float, _core.Value)) or hasattr(x, "dtype") or hasattr(x, "dtypes")
    return is_value and "float" in _core.dtype_of(x)


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, (tuple, list)) else (values,)
