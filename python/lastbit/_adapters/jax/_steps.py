"""A Recording in the form and the dtypes that JAX takes."""

import functools
from dataclasses import dataclass
from typing import Any

import jax

from lastbit import _core, _functions
from lastbit._adapters import _derived

Places = tuple[int, ...]


@dataclass(frozen=True)
class Steps:
    """A Recording as the primitive's parameter, which JAX compares, hashes and prints."""

    name: str
    code: bytes
    results: tuple[tuple[str, tuple[int, ...], bool], ...]  # dtype, shape and whether it is weak
    unseeded: bool  # it may run once only, though its derivatives must repeat its draws
    is_backward: bool = False  # they give the gradients of other steps
    # Of steps that give tangents: those that give the values, and the arguments of `_derived.jvp`.
    tangents_of: "tuple[Steps, Places, Places, Places] | None" = None

    @classmethod
    def of(cls, recording: _core.Recording, unseeded: bool = False) -> "Steps":
        results = zip(recording.result_types, recording.weak_results, strict=True)
        types = tuple((dtype, shape, weak and dtype != "bool") for (dtype, shape), weak in results)
        return cls(recording.name, recording.serialise(), types, unseeded)

    @property
    def recording(self) -> _core.Recording:
        return _core.Recording.deserialise(self.code, self.name)

    def require_seed(self) -> None:
        if self.unseeded:
            raise ValueError(
                f"{self.name}: under jit, vmap or a JAX loop, a draw with no seed would repeat "
                "itself; pass seed=jax.random.bits(key)"
            )

    def __repr__(self) -> str:
        return self.name


def steps_for(recording: _core.Recording) -> Steps:
    return _steps_for(recording.name, recording.serialise(), jax.enable_x64.value)


@functools.lru_cache(256)
def _steps_for(name: str, code: bytes, has_x64: bool) -> Steps:
    recording = _core.Recording.deserialise(code, name)
    return Steps.of(recording if has_x64 else _in_32_bits(recording), recording.holds_fresh_seed)


def canonical(dtype: Any) -> Any:
    return jax.dtypes.canonicalize_dtype(dtype)


def _in_32_bits(recording: _core.Recording) -> _core.Recording:
    """Without x64, no array of 64 bits may enter or leave."""
    inputs = recording.input_types
    if all(canonical(dtype) == dtype for dtype, _ in inputs + recording.result_types):
        return recording

    def steps(*arrays: Any) -> Any:
        wide = [_functions.astype(x, dtype) for x, (dtype, _) in zip(arrays, inputs, strict=True)]
        return [_functions.astype(y, canonical(y.dtype)) for y in recording.replay(wide)]

    return _derived.record(recording.name, steps, [(canonical(d), shape) for d, shape in inputs])
