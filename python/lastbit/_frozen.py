"""A fused function that is recorded once, for a hot loop."""

from collections.abc import Callable
from typing import Any

from lastbit import _core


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
        returned: Any = None
        # For each leaf that it returns: the argument that it is, a result's number, or a constant.
        sources: list[tuple[str, Any]] = []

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
                    sources.append(("argument", given[id(x)]))
                elif isinstance(x, _core.Value):
                    sources.append(("result", len(results)))
                    results.append(x)
                else:
                    sources.append(("constant", x))
            returned = _core.with_leaves(value, [None] * len(sources))
            return results

        recording, inputs = _core.record(steps, name, args, kwargs)
        if recording.holds_fresh_seed:
            raise ValueError(
                f"{name}: a frozen draw would repeat itself; pass seed= as a 0-d array"
            )
        slots = {id(x): _core.Slot(k, x) for k, x in enumerate(inputs)}
        pattern = _core.with_leaves((args, kwargs), [slots.get(id(x), x) for x in leaves])
        positional, keywords = _copied(pattern)
        forms: dict[str, Callable[[Any], Any]] = {
            "argument": lambda x: slots[id(x)],
            "result": lambda k: _core.Slot(len(inputs) + k, None),
            "constant": lambda x: x,
        }
        results = _core.with_leaves(returned, [forms[kind](x) for kind, x in sources])
        passed = set(map(id, leaves))
        captured = [None if id(x) in passed else x for x in inputs]
        self._call = _core.Frozen(recording, positional, keywords, results, captured).call

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        return self._call(args, kwargs, out)

    def __repr__(self) -> str:
        return f"<frozen function {self.__name__}>"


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
