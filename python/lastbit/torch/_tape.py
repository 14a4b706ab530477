"""A fused function as a list of the calls it made, free of shapes, as Dynamo can trace it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from lastbit import _core, _functions, _random, _spellings
from lastbit.torch import _aten, _retired
from lastbit.torch._steps import Steps

CORE_STEPS = ("reduce", "sum", "stop_gradient", "assign", "watch", "vjp", "jvp", "derivative")
BINARY = ["add", "sub", "mul", "truediv", "pow", "and", "or", "xor"]
BINARY += ["floordiv", "mod", "lshift", "rshift"]
OPERATORS = [f"__{form}{name}__" for name in BINARY for form in ("", "r", "i")]
OPERATORS += [f"__{name}__" for name in ("lt", "le", "eq", "ne", "gt", "ge")]
OPERATORS += [f"__{name}__" for name in ("neg", "pos", "abs", "invert", "getitem", "setitem")]


@dataclass(frozen=True)
class Tape(Steps):
    """An entry is (home, name, args, kwargs as pairs), and a term one of these, or a constant:

    ("input", k), ("entry", k), ("item", term, k), ("tuple", *terms), ("slice", *terms),
    ("dtype", name), ("...",)
    """

    name: str
    entries: Sequence[Any]
    results: Sequence[Any]

    @property
    def fit_any_size(self) -> bool:
        return not any(name in ("__getitem__", "__setitem__") for _, name, _, _ in self.entries)

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        values: list[Any] = []

        def value(term: Any) -> Any:
            match term:
                case ("input", k):
                    return inputs[k]
                case ("entry", k):
                    return values[k]
                case ("item", sequence, k):
                    return value(sequence)[k]
                case ("tuple", *terms):
                    return tuple(map(value, terms))
                case ("slice", *terms):
                    return slice(*map(value, terms))
                case ("dtype", name):
                    return getattr(torch, name)
                case ("...",):
                    return ...
            return term

        for home, name, args, kwargs in self.entries:
            options = {key: value(term) for key, term in kwargs}
            values.append(_call(home, name, [value(term) for term in args], options))
        return [value(term) for term in self.results]


def _call(home: str, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    match home:
        case "lastbit" if name in _functions.__all__:
            return getattr(_functions, name)(*args, **kwargs)
        case "core" if name == "sum":
            return _retired.sum_step(*args)
        case "core" if name in CORE_STEPS:
            return getattr(_core, name)(*args)
        case "aten":
            return _aten.record(name, args, kwargs)
        case "retired":
            return _retired.CALLS[name](*args, **kwargs)
        case "random":
            return _random.draw(name, *args)
        case "operator" if name in OPERATORS:
            return getattr(args[0], name)(*args[1:])
        case "transpose":
            return args[0].T
        case "method":
            return _spellings.method(name, *args, **kwargs)
        case "function":
            return _spellings._call(name, args, kwargs)
    raise ValueError(f"fuse: there is no step {name} of {home}")
