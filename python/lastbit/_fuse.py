"""Fused functions."""

import functools
import pkgutil
import types
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from lastbit import _adapters, _core, _explain, _stand_in
from lastbit._frozen import Frozen
from lastbit._reductions import sum as sum  # where pickles look for it

_core.set_stand_in_type(_stand_in.StandIn)

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)


class Fused(Generic[P, R]):
    """A function that runs in one pass over memory: see `fuse`."""

    def __init__(self, function: Callable[P, R], name: str, strict: bool = False) -> None:
        self.__wrapped__: Callable[..., Any] = function
        self.__name__ = name
        self.strict = strict

    @overload
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, /, *args: Any, out: Any, **kwargs: Any) -> R: ...
    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        return _core.call_fused(self.__wrapped__, self.__name__, args, kwargs, out, self.strict)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """The passes of a call with these arguments, and each break with its source line.

        It runs the function, also a strict one, and then takes back its writes to the arguments.
        """
        return _explain.explain(self.__wrapped__, self.__name__, args, kwargs)

    def freeze(self, /, *args: Any, **kwargs: Any) -> Frozen:
        """The function as recorded now, for calls that run none of its Python code.

        That freezes its branches and loops, every number and other object that it reads, and the
        dtypes and shapes of its arrays. Only the arrays' values may change. A call with other
        arguments is refused, but a change to a global or an attribute goes unnoticed.
        """
        return Frozen(self.__wrapped__, self.__name__, args, kwargs)

    def program(self, /, *args: Any, **kwargs: Any) -> str:
        """The Programs that a call with these arguments would run, as text."""
        recording, inputs = _core.record(self.__wrapped__, self.__name__, args, kwargs)
        return recording.program(inputs)

    def cuda_source(self, /, *args: Any, **kwargs: Any) -> str:
        """The CUDA source of those Programs. It needs no GPU."""
        recording, inputs = _core.record(self.__wrapped__, self.__name__, args, kwargs)
        return recording.cuda_source(inputs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Fused[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "Fused[Q, R]": ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or not isinstance(self.__wrapped__, types.FunctionType):
            return self
        # torch.compile cannot trace the making of a bound method.
        bound: Fused[..., Any] = type(self)(
            functools.partial(_as_method, self, instance), self.__name__, self.strict
        )
        bound.__doc__ = self.__doc__
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        name: str = getattr(self, "__qualname__", "")
        try:
            is_global = pkgutil.resolve_name(f"{self.__module__}:{name}") is self
        except (ValueError, ImportError, AttributeError):
            is_global = False
        if is_global and self.__module__ != "__main__":
            return name
        plain = self.__wrapped__
        if is_global and isinstance(plain, types.FunctionType) and plain.__qualname__ == name:
            return Fused, (self._findable, self.__name__, self.strict)
        return Fused, (plain, self.__name__, self.strict)

    @functools.cached_property
    def _findable(self) -> Callable[..., Any]:
        """A twin of the plain function that pickle finds by name; cloudpickle sends its code."""
        plain = self.__wrapped__
        twin = types.FunctionType(
            plain.__code__, plain.__globals__, None, plain.__defaults__, plain.__closure__
        )
        twin.__kwdefaults__ = plain.__kwdefaults__
        twin.__module__ = plain.__module__
        twin.__qualname__ = f"{plain.__qualname__}._findable"
        return twin

    def __repr__(self) -> str:
        return f"<fused function {self.__name__}>"


def _as_method(fused: Fused[..., Any], instance: Any, /, *args: Any, **kwargs: Any) -> Any:
    return fused.__wrapped__(instance, *args, **kwargs)


@overload
def fuse(function: Callable[P, R], *, strict: bool = False) -> Fused[P, R]: ...
@overload
def fuse(*, strict: bool = False) -> Callable[[Callable[P, R]], Fused[P, R]]: ...
def fuse(function: Any = ..., *, strict: bool = False) -> Any:
    """Makes `function` run in one pass over memory, with no temporaries.

    At every call it runs on stand-ins for its arrays, so globals and attributes are never stale.
    It may return a tuple and write to its arguments, and the result takes `out=`. A step that
    lastbit lacks is left to the array's library, which ends the pass; `strict` refuses it instead.
    """
    if function is ...:
        return functools.partial(fuse, strict=strict)
    if not callable(function):
        raise TypeError(f"fuse: function must be callable, not {type(function).__name__}")
    fused = Fused(function, getattr(function, "__name__", "fuse"), strict)
    functools.update_wrapper(fused, function, updated=())
    return fused


def stop_gradient(x: Any) -> Any:
    """The values of x, as a constant to lastbit's gradients."""
    if adapter := _adapters.labelled(x):
        return adapter.stop_gradient(x)
    return _core.call_fused(_core.stop_gradient, "stop_gradient", (x,), {}, None)
