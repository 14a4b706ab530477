"""Derivatives of recorded steps, for libraries with their own gradients."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lastbit import _core, _functions
from lastbit._adapters._base import Placeholder
from lastbit._gradients import _watch

ArrayType = tuple[str, tuple[int, ...]]
Replay = Callable[[Sequence[Any]], list[Any]]


def record(name: str, steps: Callable[..., Any], types: Iterable[ArrayType]) -> _core.Recording:
    """`steps` on arrays of these types."""
    return _core.record(steps, name, tuple(Placeholder(*kind) for kind in types), {})[0]


def push_forward(
    name: str, replay: Replay, arguments: Sequence[Any], given: Sequence[int], wanted: Sequence[int]
) -> list[Any]:
    """Records the tangents of the `wanted` results.

    The arguments are the inputs, and then the tangents of the `given` ones.
    """
    count = len(arguments) - len(given)
    inputs, watched = _watch(name, arguments[:count], list(given))
    results = replay(inputs)
    return _core.jvp([results[k] for k in wanted], watched, arguments[count:])


def pull_back(
    name: str, replay: Replay, arguments: Sequence[Any], given: Sequence[int], wanted: Sequence[int]
) -> list[Any]:
    """Records the gradients of the `wanted` inputs.

    The arguments are the inputs, and then the cotangents of the `given` results.
    """
    count = len(arguments) - len(given)
    inputs, watched = _watch(name, arguments[:count], list(wanted))
    results = replay(inputs)
    return _core.vjp(name, [results[k] for k in given], arguments[count:], watched)


def jvp(recording: _core.Recording, places: Sequence[int], used: Sequence[int]) -> _core.Recording:
    """From the inputs and the tangents of those at `places`, the tangents of the `used` results."""
    types = recording.input_types

    def steps(*arrays: Any) -> Any:
        return push_forward(recording.name, recording.replay, arrays, places, used)

    return record(recording.name, steps, types + [types[k] for k in places])


def vjp(
    recording: _core.Recording, places: Sequence[int], used: Sequence[int], linear: bool = False
) -> _core.Recording:
    """From the inputs and the cotangents of the `used` results, the gradients at `places`.

    If the recording is `linear` in those inputs, they are not given: this is its transpose.
    """
    types = recording.input_types
    given = [k for k in range(len(types)) if not (linear and k in places)]

    def steps(*arrays: Any) -> Any:
        known = dict(zip(given, arrays, strict=False))
        inputs = [known[k] if k in known else _zeros(*kind) for k, kind in enumerate(types)]
        arguments = [*inputs, *arrays[len(given) :]]
        return pull_back(recording.name, recording.replay, arguments, used, places)

    cotangents = [recording.result_types[k] for k in used]
    return record(recording.name, steps, [types[k] for k in given] + cotangents)


def _zeros(dtype: str, shape: Sequence[int]) -> Any:
    return _core.broadcast(_functions.astype(_core.broadcast(0.0, ()), dtype), shape)
