"""Calls and their derivatives as data, which can be recorded again on other inputs.

Inputs are tensors, numbers, None and dtypes. Steps hold no tensor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from lastbit import _adapters, _core, _functions
from lastbit._adapters import _derived


class Steps:
    name: str

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        """Records them, with stand-ins for the tensors."""
        raise NotImplementedError

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        recording, arrays = _core.record(self.replay, self.name, (tuple(inputs),), {})
        return recording.run(arrays)

    @property
    def fit_any_size(self) -> bool:
        """Whether each extent of a result is one of an input, whatever those are."""
        return False

    def record(self, inputs: Sequence[Any]) -> _core.Recording:
        """With an input for each tensor, stand-in or Placeholder, even a repeated one."""
        arguments = tuple(map(_placeholder, inputs))
        adapter = _adapters.find(torch.Tensor)
        return _core.record(self.replay, self.name, (arguments,), {}, adapter)[0]


def _placeholder(x: Any) -> Any:
    if isinstance(x, _core.Value):
        return _adapters.Placeholder(_core.dtype_of(x), _core.shape_of(x))
    if isinstance(x, torch.Tensor):
        return _adapters.Placeholder(x.dtype, x.shape)
    if isinstance(x, torch.SymFloat | torch.SymInt):
        return float(x) if isinstance(x, torch.SymFloat) else int(x)
    return x


@dataclass(frozen=True)
class Single(Steps):
    """A single call. With `has_out`, the last input is its `out`."""

    name: str
    has_out: bool = False
    fit_any_size = True

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        function = getattr(_functions, self.name)
        result = function(*inputs[:-1], out=inputs[-1]) if self.has_out else function(*inputs)
        return [] if self.has_out or self.name.endswith("_") else [result]

    run = replay


@dataclass(frozen=True)
class Recorded(Steps):
    """A fused function as it ran, so with the numbers and seeds of that call."""

    name: str
    recording: _core.Recording

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        return self.recording.replay(inputs)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return self.recording.run(inputs)


@dataclass(frozen=True)
class Derived(Steps):
    inner: Steps

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.inner.name

    @property
    def fit_any_size(self) -> bool:
        return self.inner.fit_any_size


@dataclass(frozen=True)
class Into(Derived):
    """Writes the results at `places` to further inputs, and gives the others."""

    places: Sequence[int]

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        count = len(inputs) - len(self.places)
        results = self.inner.replay(inputs[:count])
        for place, out in zip(self.places, inputs[count:], strict=True):
            _core.assign(self.name, out, results[place])
        return [result for k, result in enumerate(results) if k not in self.places]


@dataclass(frozen=True)
class Pure(Derived):
    """Writes nothing: what each written input would hold is a further result."""

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        arrays = [x for x in inputs if isinstance(x, _core.Value)]
        return self.inner.record(inputs).without_writes().replay(arrays)


def _filled(inputs: Sequence[Any]) -> list[Any]:
    """A pair of a dtype and a shape stands for an input that autograd had no need to save."""
    return [_derived.unread(k, *x) if type(x) is tuple else x for k, x in enumerate(inputs)]


@dataclass(frozen=True)
class Vjp(Derived):
    """Gradients of the `wanted` inputs. Further inputs are cotangents of the `given` results."""

    wanted: Sequence[int]
    given: Sequence[int]

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        inputs = _filled(inputs)
        return _derived.pull_back(self.name, self.inner.replay, inputs, self.given, self.wanted)


@dataclass(frozen=True)
class Jvp(Derived):
    """Tangents of the `wanted` results. Further inputs are the tangents of the `given` inputs."""

    wanted: Sequence[int]
    given: Sequence[int]

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        inputs = _filled(inputs)
        return _derived.push_forward(self.name, self.inner.replay, inputs, self.given, self.wanted)
