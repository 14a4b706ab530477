"""Derivatives of recorded steps, for libraries with their own gradients."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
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


def jvp(
    recording: _core.Recording, known: Sequence[int], places: Sequence[int], used: Sequence[int]
) -> _core.Recording:
    """From the `known` inputs and the tangents at `places`, the tangents of the `used` results."""
    tangents = [recording.input_types[k] for k in places]
    return _derive(recording, known, tangents, partial(push_forward, given=places, wanted=used))


def vjp(
    recording: _core.Recording, known: Sequence[int], places: Sequence[int], used: Sequence[int]
) -> _core.Recording:
    """From the `known` inputs and the `used` results' cotangents, the gradients at `places`."""
    cotangents = [recording.result_types[k] for k in used]
    return _derive(recording, known, cotangents, partial(pull_back, given=used, wanted=places))


def _derive(
    recording: _core.Recording,
    known: Sequence[int],
    factors: list[ArrayType],
    sweep: Callable[..., list[Any]],
) -> _core.Recording:
    """The derivative must not read the other inputs: see `Recording.dependencies`."""
    types = recording.input_types

    def steps(*arrays: Any) -> Any:
        given = dict(zip(known, arrays, strict=False))
        inputs = [given[k] if k in given else unread(k, *kind) for k, kind in enumerate(types)]
        return sweep(recording.name, recording.replay, [*inputs, *arrays[len(known) :]])

    return record(recording.name, steps, [types[k] for k in known] + factors)


def unread_value(place: int) -> float:
    """Takes the place of an input that no slope depends on.

    A zero cotangent hides a result that is NaN, so this must not make one at an infinite slope: it
    is finite, not 0, and does not cancel against the value for another place.
    """
    return math.sqrt(place + 2)


def unread(place: int, dtype: Any, shape: Sequence[int]) -> Any:
    value = _core.broadcast(unread_value(place), ())
    return _core.broadcast(_functions.astype(value, dtype), shape)
