"""A fused function that is recorded once, for a hot loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lastbit import _core
from lastbit._functions import clone

Slots = dict[int, _core.Slot]  # of the inputs, by their ids


class Frozen:
    """What `Fused.freeze` gives. It takes arguments like those that it was frozen with."""

    __slots__ = ("__name__", "_call")

    def __init__(
        self, function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.__name__ = name
        leaves = _core.leaves_of((args, kwargs))
        if any(map(_core.has_labels, leaves)):
            raise TypeError(f"{name}: an array with labels or a mask cannot be frozen")
        returned: Any = None  # the nest of its results, with no leaves
        patterns: list[Callable[[Slots], Any]] = []  # of each of those leaves

        def steps(*stand_ins: Any, **named: Any) -> list[Any]:
            nonlocal returned
            before = _core.leaves_of((stand_ins, named))
            value = function(*stand_ins, **named)
            if list(map(id, _core.leaves_of((stand_ins, named)))) != list(map(id, before)):
                raise TypeError(f"{name}: it changes a container, which a frozen call would not do")
            given = {id(x): y for x, y in zip(before, leaves, strict=True) if x is not y}
            results: list[Any] = []
            for x in _core.leaves_of(value):
                if id(x) in given:
                    patterns.append(partial(_argument, given[id(x)]))
                elif isinstance(x, _core.Value) or _core.takes_stand_in(x):
                    # An array from elsewhere is copied, or all calls would share it.
                    results.append(x if isinstance(x, _core.Value) else clone(x))
                    is_scalar = isinstance(x, _core.Value) and _core.is_immutable(x)
                    patterns.append(partial(_result, len(results) - 1, is_scalar))
                else:
                    patterns.append(partial(_constant, x))
            returned = _core.with_leaves(value, [None] * len(patterns))
            return results

        recording, inputs = _core.record_closed(steps, name, args, kwargs)
        if recording.holds_fresh_seed:
            raise ValueError(
                f"{name}: a frozen draw would repeat itself; pass seed= as a 0-d array"
            )
        passed = set(map(id, leaves))
        if any(id(inputs[k]) not in passed for k in recording.written):
            raise TypeError(
                f"{name}: it writes to an array that is no argument; pass that, or make it with "
                "zeros_like"
            )
        slots = {id(x): _core.Slot(k, x, False) for k, x in enumerate(inputs)}
        positional, keywords = _copied(
            _core.with_leaves((args, kwargs), [slots.get(id(x), x) for x in leaves])
        )
        results = _core.with_leaves(returned, [pattern(slots) for pattern in patterns])
        captured = [None if id(x) in passed else x for x in inputs]
        self._call = _core.Frozen(recording, positional, keywords, results, captured).call

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        return self._call(args, kwargs, out)

    def __repr__(self) -> str:
        return f"<frozen function {self.__name__}>"


def _argument(array: Any, slots: Slots) -> Any:
    return slots[id(array)]


def _result(number: int, is_scalar: bool, slots: Slots) -> Any:
    return _core.Slot(len(slots) + number, None, is_scalar)


def _constant(value: Any, slots: Slots) -> Any:
    return value


def _copied(nest: Any) -> Any:
    """Or a later change to the caller's list of numbers would change the pattern too."""
    entries = _core.entries_of(nest)
    if type(nest) in (tuple, list):
        return type(nest)(map(_copied, nest))
    if type(nest) is dict:
        return {key: _copied(x) for key, x in nest.items()}
    leaves = _core.leaves_of(nest)
    marked = _core.with_leaves(nest, [object()] * len(leaves))
    return nest if entries is None else _core.with_leaves(marked, leaves)
