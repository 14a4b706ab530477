"""What a fused function gets for an array. Its arithmetic is native; the rest is here."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

from lastbit import _core, _spellings
from lastbit import _functions as lb


class UnknownAttribute(TypeError, AttributeError):
    """An unknown operation is a TypeError, and `hasattr` needs an AttributeError."""


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"fuse: {message}")

    return refuse


def _operators(name: str) -> tuple[Callable[..., Any], ...]:
    """The plain, reflected and in-place operators."""

    def plain(x: Any, y: Any) -> Any:
        return _spellings.find(name)(x, y)

    def in_place(x: Any, y: Any) -> Any:
        return plain(x, y) if _core.is_immutable(x) else _spellings.store(name, x, plain(x, y))

    return plain, lambda x, y: plain(y, x), in_place


def _no_values(what: str) -> Callable[..., NoReturn]:
    return _refusal(f"{what} needs an array's values, which a fused function does not have")


def _entries(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


class StandIn(_core.Value):
    """An array while its fused function is recorded: a dtype and a shape, but no values."""

    __slots__ = ()
    __hash__ = object.__hash__
    __pandas_priority__ = 10_000  # its operators give way to ours

    __pow__, __rpow__, __ipow__ = _operators("pow")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")

    __bool__ = _refusal("`if`, `and`, `or` and `not` do not work on an array; use where, & and |")
    __float__ = __int__ = __index__ = __complex__ = item = tolist = _no_values("a Python number")
    __array__ = _no_values("np.asarray")
    __reduce__ = _no_values("pickling")
    __floordiv__ = __rfloordiv__ = _refusal("lastbit has no // (floor_divide)")
    __mod__ = __rmod__ = _refusal("lastbit has no % (remainder)")
    __matmul__ = __rmatmul__ = _refusal("lastbit has no @ (matmul)")

    @property
    def shape(self) -> tuple[int, ...]:
        return _core.shape_of(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return _core.current_adapter().dtype(_core.dtype_of(self))

    @property
    def device(self) -> Any:
        return next((x.device for x in _core.current_inputs() if hasattr(x, "device")), "cpu")

    @property
    def size(self) -> Any:
        """NumPy's count of elements, or PyTorch's method for the shape."""
        if _core.current_adapter().library != "PyTorch":
            return self.numel()
        return lambda dim=None: self.shape if dim is None else self.shape[dim]

    @property
    def T(self) -> Any:
        return _core.transpose(self, reversed(range(self.ndim)))

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("fuse: a 0-d array has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return _core.subscript(self, _entries(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        lb.copy(value, out=self if index is ... else _core.slice(self, _entries(index)))

    def __pos__(self) -> Any:
        return lb.clone(self)

    def __invert__(self) -> Any:
        return _spellings.find("invert")(self)

    def __copy__(self, memo: Any = None) -> Any:
        return lb.clone(self)

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        if not _spellings.is_known(name):
            raise UnknownAttribute(f"fuse: lastbit has no operation .{name}")
        return partial(_spellings.method, name, self)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return _spellings.ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _spellings.numpy_function(function, args, kwargs)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return _spellings.torch_function(function, args, kwargs or {})

    def __repr__(self) -> str:
        try:
            return f"<stand-in for {_core.dtype_of(self)} {self.shape}>"
        except TypeError:
            return "<stand-in that escaped from its fused function>"
