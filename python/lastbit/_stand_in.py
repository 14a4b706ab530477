"""What a fused function gets for an array. Its arithmetic is native; the rest is here.

Each step is recorded if lastbit has it, and otherwise left to the array's library after a break.
"""

import copy
import inspect
import math
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from lastbit import _adapters, _callers, _core, _namespaces, _spelled_shapes, _spellings
from lastbit import _functions as lb

Function = Callable[..., Any]

# Methods of every stand-in, whatever its library has.
_COMMON_METHODS = frozenset(["astype", "to", "sum"])
# Attributes of an array that no recorded step can change.
_FIXED = frozenset(["is_cuda", "is_cpu", "is_sparse", "layout", "itemsize", "nbytes", "strides"])
# Special attributes that other libraries look for on the instance.
_PROTOCOLS = frozenset(["__dlpack__", "__dlpack_device__", "__cuda_array_interface__"])
_WRITERS = frozenset(["__setitem__", "fill", "sort", "put", "partition", "copyto", "putmask"])
_ARITHMETIC = frozenset(["add", "sub", "mul", "div", "truediv", "pow", "and", "or", "xor", "mod"])
_ARITHMETIC |= {"floordiv", "lshift", "rshift"}


class UnknownAttribute(TypeError, AttributeError):
    """An unknown operation is a TypeError, and `hasattr` needs an AttributeError."""


def _lacking(why: str, function: Function, writes: bool = False) -> Function:
    def step(*args: Any) -> Any:
        return _core.hand_over(f"fuse: {why}", function, args, args[0] if writes else None)

    return step


def _needs_values(what: str, function: Function) -> Function:
    return _lacking(f"{what} needs an array's values, which a stand-in does not have", function)


def _reflected(plain: Function) -> Function:
    return lambda x, y: plain(y, x)


def _operators(name: str, spelling: str) -> tuple[Function, ...]:
    """The plain, reflected and in-place operators."""
    record = _spellings.find(spelling)
    own, own_in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")

    def record_in_place(x: Any, y: Any) -> Any:
        value = record(x, y)
        return value if _core.is_immutable(x) else _spellings.store(spelling, x, value)

    def plain(x: Any, y: Any) -> Any:
        return _core.spelled(record, own, (x, y), {}, None)

    def in_place(x: Any, y: Any) -> Any:
        return _core.spelled(record_in_place, own_in_place, (x, y), {}, x)

    return plain, _reflected(plain), in_place


def _spelled(record: Function, own: Function, writes: bool = False) -> Function:
    def step(*args: Any) -> Any:
        return _core.spelled(record, own, args, {}, args[0] if writes else None)

    return step


def _is_tensor(x: Any) -> bool:
    return bool(_core.adapter_for(x).library == "PyTorch")


def _positive(x: Any) -> Any:
    """PyTorch's is x itself. NumPy's is a copy, and of a 0-d array a scalar."""
    return x if _is_tensor(x) else lb.clone(x) if x.ndim else x * True


def _entries(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _set_item(x: Any, index: Any, value: Any) -> None:
    if not _spelled_shapes.fills_by_mask(x, index, value):
        lb.copy(value, out=x if index is ... else _core.slice(x, _entries(index)))


def _call_own(name: str, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(x, name)(*args, **kwargs)


def _no_method(name: str, /, *args: Any, **kwargs: Any) -> Any:
    raise TypeError(f"fuse: lastbit has no operation .{name}")


def _writes_first(name: str) -> bool:
    """Whether a function or method of that name is known to write to its first argument."""
    is_operator = name.startswith("__i") and name[3:-2] in _ARITHMETIC
    return is_operator or name in _WRITERS or (name.endswith("_") and not name.endswith("__"))


def _call(name: str, record: Function, own: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    target = kwargs.get("out", args[0] if args and _writes_first(name) else None)
    return _core.spelled(record, own, tuple(args), kwargs, target)


def _method(record: Function, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return _call(name, partial(record, name), partial(_call_own, name), args, kwargs)


def _has_labels(kind: type) -> bool:
    adapter = _adapters.find(kind)
    return adapter is not None and adapter.has_labels


def _from_array(name: str) -> Callable[[Function], Any]:
    """A property that is the array's own where there is one, and otherwise computed."""

    def define(compute: Function) -> Any:
        def get(x: Any) -> Any:
            value = getattr(_core.known_array(x), name, None)
            return compute(x) if value is None else value

        return property(get, lambda x, value: x.__setattr__(name, value))

    return define


class StandIn(_core.Value):
    """An array while its fused function is recorded: a dtype and a shape, but no values."""

    __slots__ = ()
    __pandas_priority__ = property(lambda x: _callers.pandas_priority(x, sys._getframe(1)))

    _pow, __ipow__ = _operators("pow", "pow")[::2]
    __and__, __rand__, __iand__ = _operators("and", "bitwise_and")
    __or__, __ror__, __ior__ = _operators("or", "bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("xor", "bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("lshift", "bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("rshift", "bitwise_right_shift")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floordiv", "floor_divide")
    __mod__, __rmod__, __imod__ = _operators("mod", "remainder")
    __divmod__ = _spelled(_spellings.find("divmod"), divmod)
    __rdivmod__ = _reflected(__divmod__)
    __invert__ = _spelled(_spellings.find("invert"), operator.invert)
    __pos__ = _spelled(_positive, operator.pos)
    __copy__ = _spelled(lb.clone, copy.copy)
    __getitem__ = _spelled(_spelled_shapes.subscript, operator.getitem)
    __setitem__ = _spelled(_set_item, operator.setitem, writes=True)
    __matmul__ = _spelled(_spelled_shapes.matmul, operator.matmul)
    __rmatmul__ = _reflected(__matmul__)
    T = property(_spelled(_spelled_shapes.reverse_axes, operator.attrgetter("T")))
    mT = property(_spelled(_spelled_shapes.transpose_matrices, operator.attrgetter("mT")))

    __imatmul__ = _lacking("lastbit has no @=", operator.imatmul, writes=True)
    __delitem__ = _lacking("lastbit has no del", operator.delitem)
    __setattr__ = _lacking("a stand-in's attributes cannot be set", setattr)

    __bool__ = _lacking(
        "`if`, `and`, `or` and `not` need an array's values; use where, & and |", bool
    )
    __float__ = _needs_values("a Python number", float)
    __int__ = _needs_values("a Python number", int)
    __index__ = _needs_values("a Python number", operator.index)
    __complex__ = _needs_values("a Python number", complex)
    __round__ = _needs_values("round", round)
    __contains__ = _needs_values("`in`", operator.contains)

    @_from_array("shape")
    def shape(self) -> tuple[int, ...]:
        shape = _core.shape_of(self)
        return sys.modules["torch"].Size(shape) if _is_tensor(self) else shape

    @_from_array("dtype")
    def dtype(self) -> Any:
        kind = _core.type_of(self)
        if kind is not None and _has_labels(kind) and not hasattr(kind, "dtype"):
            raise AttributeError("dtype")
        name = _core.dtype_of(self)
        return _core.current_adapter().dtype(name)

    @_from_array("device")
    def device(self) -> Any:
        return next((x.device for x in _core.current_inputs() if hasattr(x, "device")), "cpu")

    @_from_array("size")
    def size(self) -> Any:
        """NumPy's count of elements, or PyTorch's method for the shape."""
        if not _is_tensor(self):
            return math.prod(self.shape)
        return lambda dim=None: self.shape if dim is None else self.shape[dim]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(x, np.ndarray)` and the like hold."""
        return _callers.class_for(self, sys._getframe(1)) or StandIn

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("fuse: a 0-d array has no len(); to join several, use stack")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        kind = _core.type_of(self)
        if kind is not None and _has_labels(kind):
            members: list[Any] = _needs_values("iteration", list)(self)
            return iter(members)
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self) -> Iterator[Any]:
        return iter(list(self)[::-1])

    def __hash__(self) -> int:
        if issubclass(_core.type_of(self) or object, np.generic):
            return int(self._real("a key of a set or a dict", hash))
        if _core.is_captured_key(self):
            raise TypeError("fuse: an argument is also a key of a captured dict; pass it in a list")
        return object.__hash__(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return _core.spelled(lb.clone, copy.deepcopy, (self,), {}, None)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.itemgetter(0), ((self._real("pickling"),),)

    def _real(self, what: str, convert: Function = lambda x: x) -> Any:
        why = f"fuse: {what} needs an array's values, which a stand-in does not have"
        return _core.hand_over(why, convert, (self,), None, False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in _PROTOCOLS:
            raise AttributeError(name)
        kind, array = _core.type_of(self), _core.known_array(self)
        is_own = kind is None or hasattr(kind, name)
        has_labels = kind is not None and _has_labels(kind)
        if not has_labels:
            if name in _spelled_shapes.QUESTIONS and (kind is None or is_own):
                return partial(_spelled_shapes.QUESTIONS[name], self)
            is_known = _spellings.is_known(name) or _spelled_shapes.method_of(name, self)
            if is_known and (is_own or name in _COMMON_METHODS):
                return partial(_method, _spellings.method, name, self)
            if kind is None or not (is_own or name in getattr(array, "__dict__", ())):
                raise UnknownAttribute(f"fuse: lastbit has no operation .{name}")
        elif not _core.is_users(sys._getframe(1).f_globals):
            return self._real(f"a library's use of .{name}", operator.attrgetter(name))
        if inspect.isroutine(getattr(kind, name, None)):
            record = _adapters.labelled(self).method if has_labels else _no_method
            return partial(_method, record, name, self)
        if array is not None and not has_labels:
            if name in _FIXED or (name == "requires_grad" and array.requires_grad):
                return getattr(array, name)
            if name == "grad":
                return _core.stand_in_for(array.grad)
        return _core.hand_over(f"fuse: lastbit has no operation .{name}", getattr, (self, name))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._real("np.asarray", lambda x: np.array(x, dtype, copy=copy, subok=True))

    def __jax_array__(self) -> Any:
        why = "fuse: JAX does not hand its functions over; write lb.exp(x), or xp.exp(x) with "
        why += "xp = x.__array_namespace__(), in place of jnp.exp(x)"
        return _core.hand_over(why, lambda x: x, (self,), None, False)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        namespace = _namespaces.find(self, sys._getframe(1))
        return namespace or _method(_no_method, "__array_namespace__", self)

    def _ufunc(self, ufunc: Any, how: str, /, *args: Any, **kwargs: Any) -> Any:
        if name := _callers.masked_operator(ufunc, args, kwargs):
            return getattr(self, name)(args[0])
        record = partial(_spellings.ufunc, ufunc, how)
        own = getattr(ufunc, how)
        return _core.spelled(
            record, own, args, kwargs, args[0] if how == "at" else kwargs.get("out")
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        record = partial(_spellings.numpy_function, function)
        return _call(function.__name__, record, function, args, kwargs)

    @classmethod
    def _torch_function(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        record = partial(_spellings.torch_function, function)
        return _call(getattr(function, "__name__", ""), record, function, args, kwargs or {})

    def __format__(self, spec: str) -> str:
        return str(self._real("formatting", lambda x: format(x, spec))) if spec else str(self)

    def __str__(self) -> str:
        return self._text(str)

    def __repr__(self) -> str:
        return self._text(repr)

    def _text(self, show: Function) -> str:
        try:
            if _core.can_break():
                return str(self._real("printing", show))
            return f"<stand-in for {_core.dtype_of(self)} {self.shape}>"
        except TypeError:
            return "<stand-in that escaped from its fused function>"
