"""NumPy's, SciPy's and PyTorch's calls on stand-ins, as lastbit's.

A name is looked up among the operations and their aliases, unless this module gives it a meaning
of its own. What nothing here knows is a TypeError, and so is left to its library.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from lastbit import _adapters, _core, _spelled_reductions, _spelled_shapes
from lastbit import _functions as lb

Function = Callable[..., Any]

_OPERATIONS: dict[str, Function] = {name: getattr(lb, name) for name in lb.__all__}
_OWN: dict[str, Function] = {}
# With no options, these need nothing of `_OWN`.
_ON_FLOATS = {name: _OPERATIONS[name] for name in ("add", "subtract", "divide")}

_KEYWORDS = {
    "input": "x",
    "a": "x",
    "other": "y",
    "b": "y",
    "exponent": "y",
    "a_min": "min",
    "a_max": "max",
    "dim": "axis",
    "keepdim": "keepdims",
}
# PyTorch's `input` and `other` go by position, since these name their arguments differently.
_NAMED_OTHERWISE = ("atan2", "arctan2", "logaddexp", "ldexp")
# In its array API mode, SciPy's public names are wrappers of the ufuncs.
_UFUNC_HOMES = ("numpy", "numpy._core.umath", "scipy.special", "scipy.special._ufuncs")
_OF_DTYPES = ("result_type", "can_cast", "iscomplexobj", "isrealobj", "common_type")
_TORCH_CASTS = {"half": "float16", "float": "float32", "double": "float64", "bfloat16": "bfloat16"}
_TORCH_CASTS |= {"bool": "bool", "byte": "uint8", "int": "int32", "long": "int64"}
_TORCH_NAMES = {
    "truediv": "div",
    "rdiv": "rtruediv",
    "floordiv": "floor_divide",
    "mod": "remainder",
}
_TORCH_NAMES |= {"lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift"}
_TORCH_NAMES |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}


def _refuse(what: str) -> NoReturn:
    raise TypeError(f"fuse: lastbit has no operation {what}")


def _operation(name: str) -> Function:
    return _OPERATIONS.get(name) or _refuse(name)


def find(name: str) -> Function:
    return _OWN.get(name) or _operation(name)


def is_known(method_name: str) -> bool:
    name = method_name.removesuffix("_")
    return name in _OWN or name in _OPERATIONS or method_name in _OPERATIONS


def store(name: str, target: Any, value: Any) -> Any:
    """Writes a result, as `out=` does."""
    return _core.assign(name, target, value)


def _call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    options = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    if len(options) < len(kwargs):
        _refuse(f"{name} with an argument under two names")
    out = options.pop("out", None)
    if name in _NAMED_OTHERWISE:
        args = [*args, *(options.pop(key) for key in ("x", "y") if key in options)]
    return _into(name, out, find(name)(*args, **options))


def _into(name: str, out: Any, result: Any) -> Any:
    """The libraries reduce in the dtype of `out`, and do not broadcast to it."""
    if out is None:
        return result
    is_checked = name in _spelled_reductions.NAMES and name != "sum"
    if is_checked and (isinstance(result, tuple) or _type_of(out) != _type_of(result)):
        _refuse(f"{name} with an out= that is unlike its result")
    return store(name, out, result)


def _type_of(x: Any) -> tuple[str, tuple[int, ...]]:
    return _core.dtype_of(x), _core.shape_of(x)


def method(name: str, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    if name == "equal":
        _refuse(".equal, which compares whole tensors")
    if rearrange := _spelled_shapes.method_of(name, x):
        return rearrange(x, *args, **kwargs)
    _spelled_reductions.check_method(name, x, kwargs)
    if name == "where":
        return _call(name, (*args[:1], x, *args[1:]), kwargs)
    if name == "copy_":
        return _overwrite(name, x, *args, **kwargs)
    if name in ("fill", "fill_", "zero_"):
        return _overwrite(name, x, *((0,) if name == "zero_" else ()), *args, **kwargs)
    if name.endswith("_"):
        return store(name, x, _call(name[:-1], (x, *args), kwargs))
    return _call(name, (x, *args), kwargs)


def _overwrite(name: str, x: Any, value: Any, non_blocking: bool = False) -> Any:
    return lb.copy(value, out=x)


def ufunc(function: Any, how: str, /, *args: Any, **kwargs: Any) -> Any:
    name = function.__name__
    homes = map(sys.modules.get, _UFUNC_HOMES)
    if not any(getattr(home, name, None) is function for home in homes):
        _refuse(name)
    if how != "__call__":
        options = {key: value for key, value in kwargs.items() if key != "out"}
        result = _spelled_reductions.ufunc_method(name, how, *args, **options)
        return _into(_spelled_reductions.UFUNCS[how][name], _single_out(kwargs).get("out"), result)
    if name == "matmul":
        return _spelled_shapes.numpy_function(name, args, kwargs)
    if name == "reciprocal" and not _is_float(args[0]):
        _refuse("reciprocal of integers")
    if name in ("rint", "round") and not _is_float(args[0]) and _core.can_break():
        _refuse(f"{name} of integers that gives floats")
    if name == "ldexp" and _is_float(args[1]):
        _refuse("ldexp of NumPy's with a float exponent")
    if _core.can_break() and all(map(_is_short_integer, args)) and not _has_integer_loops(function):
        _refuse(f"{name} of short integers in 16 or 32 bits")
    if unknown := kwargs.keys() - {"out"}:
        _refuse(f"{name} with {min(unknown)}=")
    if name not in ("ldexp", "clip") and function.nout == 1:
        _core.PLAIN_FUNCTIONS[function] = _ON_FLOATS.get(name) or find(name)
    return _call(name, args, _single_out(kwargs))


def _is_short_integer(x: Any) -> bool:
    """Or a Python int, which does not widen one."""
    if not _is_array(x):
        return isinstance(x, int)
    return _core.dtype_of(x) in ("bool", "int8", "uint8", "int16", "uint16")


@functools.cache
def _has_integer_loops(function: Any) -> bool:
    return any(types.startswith("b") for types in function.types)


def _single_out(kwargs: dict[str, Any]) -> dict[str, Any]:
    return kwargs | {"out": kwargs["out"][0]} if "out" in kwargs else kwargs


def numpy_function(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    name = function.__name__
    if name in ("shape", "ndim", "size") and len(args) == 1 and not kwargs:
        return getattr(args[0], name)
    if name in _OF_DTYPES and not kwargs and not any(map(_core.has_labels, args)):
        return function(*(_example(x) if isinstance(x, _core.Value) else x for x in args))
    if name == "real" and isinstance(args[0], _core.Value) and not _core.has_labels(args[0]):
        return args[0]
    if name in _spelled_shapes.NUMPY and getattr(np, name) is function:
        return _spelled_shapes.numpy_function(name, args, kwargs)
    if name == "copy" and args and _core.is_immutable(args[0]) and _core.can_break():
        _refuse("numpy.copy of a scalar, or of another library's array")
    is_elementwise = name in ("where", "clip", "round", "around", "fix", "copy", "astype")
    is_elementwise |= name in ("isclose", "nan_to_num")
    if not is_elementwise and not _spelled_reductions.is_numpys(
        name, *args[:1] or [kwargs.get("a")]
    ):
        _refuse(f"{function.__module__}.{name}")
    return _numpy_nan_to_num(*args, **kwargs) if name == "nan_to_num" else _call(name, args, kwargs)


def _example(x: Any) -> Any:
    return np.empty(0, x.dtype)


def _numpy_nan_to_num(x: Any, copy: bool = True, *args: Any, **kwargs: Any) -> Any:
    if copy is not True:
        _refuse("nan_to_num with copy=")
    return lb.nan_to_num(x, *args, **kwargs)


@functools.cache
def _torch_name(function: Any) -> tuple[str, bool, bool]:
    """The name, whether it is a method, and whether its operands are swapped."""
    owner = getattr(function, "__objclass__", function)
    module = getattr(owner, "__module__", None) or ""
    spelled = getattr(function, "__name__", str(function))
    name = spelled.removeprefix("special_")
    swapped = False
    if name.startswith("__"):
        name = name.strip("_")
        name = _TORCH_NAMES.get(name, name)
        swapped = name.startswith("r") and name != "remainder"
        if name.startswith("i") and name != "invert":
            name = _TORCH_NAMES.get(name[1:], name[1:]) + "_"
    name = _TORCH_NAMES.get(name[swapped:], name[swapped:])
    # torch.equal compares whole tensors.
    if module.partition(".")[0] != "torch" or name == "equal" or not is_known(name):
        _refuse(f"{module}.{spelled}")
    return name, owner is not function or name.endswith("_"), swapped


def torch_function(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if name := _spelled_shapes.torch_name(function):
        return _spelled_shapes.torch_function(name, args, kwargs)
    name, is_method, swapped = _torch_name(function)
    is_reordered = swapped or (is_method and name == "where")
    if name in _OPERATIONS and name not in _OWN and not is_reordered and not name.endswith("_"):
        _core.PLAIN_FUNCTIONS[function] = _OPERATIONS[name]
    if is_method:
        return method(name, *args, **kwargs)
    return _call(name, args[::-1] if swapped else args, kwargs)


def _own(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        function.__qualname__ = names[0]  # for Python's own message on a wrong argument
        _OWN.update(dict.fromkeys(names, function))
        return function

    return register


def _is_array(x: Any) -> bool:
    return not isinstance(x, (int, float, np.generic))


def _is_float(x: Any) -> bool:
    if not _is_array(x):
        return not isinstance(x, int | np.integer | np.bool)
    return "float" in _core.dtype_of(x)


def _scaled(y: Any, alpha: Any) -> Any:
    if not _is_array(alpha) and alpha == 1:
        return y
    return lb.mul(y, alpha) if _is_array(y) else y * alpha


@_own("add")
def _add(x: Any, y: Any, *, alpha: Any = 1) -> Any:
    return lb.add(x, _scaled(y, alpha))


@_own("sub", "subtract")
def _sub(x: Any, y: Any, *, alpha: Any = 1) -> Any:
    return lb.sub(x, _scaled(y, alpha))


@_own("rsub")
def _rsub(x: Any, y: Any, *, alpha: Any = 1) -> Any:
    return lb.sub(y, _scaled(x, alpha))


@_own("div", "divide")
def _div(x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return lb.div(x, y)
    if rounding_mode == "floor":
        return lb.floor_divide(x, y)
    if rounding_mode != "trunc":
        _refuse(f"div with rounding_mode={rounding_mode!r}")
    if _is_float(x) or _is_float(y):
        return lb.trunc(lb.div(x, y))
    return lb.floor_divide(lb.sub(x, lb.fmod(x, y)), y)


@_own("divmod")
def _divmod(x: Any, y: Any) -> Any:
    return lb.floor_divide(x, y), lb.remainder(x, y)


@_own("positive")
def _positive(x: Any) -> Any:
    """PyTorch's is x itself."""
    return x if _core.adapter_for(x).library == "PyTorch" else lb.positive(x)


@_own("lerp")
def _lerp(x: Any, end: Any, weight: Any) -> Any:
    return lb.lerp(x, end, weight)


@_own("addcmul")
def _addcmul(x: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
    return lb.add(x, lb.mul(_scaled(tensor1, value), tensor2))


@_own("addcdiv")
def _addcdiv(x: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
    return lb.add(x, lb.div(_scaled(tensor1, value), tensor2))


@_own("pow", "power")
def _pow(x: Any, y: Any) -> Any:
    """As in NumPy and PyTorch, a float to the power 2 is its square, and to 0.5 its root."""
    if type(y) in (int, float) and y in (2, 0.5) and _is_float(x):
        return lb.square(x) if y == 2 else lb.sqrt(x)
    return lb.pow(x, y)


@_own("round", "around")
def _round(x: Any, decimals: int = 0) -> Any:
    if _is_array(x) and _core.dtype_of(x) == "bool":
        _refuse("round of bools")
    return lb.round(x) if decimals == 0 else _refuse("round with decimals=")


for _name in _spelled_reductions.NAMES:
    _OWN[_name] = functools.partial(_spelled_reductions.call, _name)


def _activation(name: str, x: Any, inplace: bool = False, *parameters: Any) -> Any:
    result = _operation(name)(x, *parameters)
    return store(name, x, result) if inplace else result


_OWN["relu"] = functools.partial(_activation, "relu")
_OWN["silu"] = functools.partial(_activation, "silu")


@_own("elu")
def _elu(x: Any, alpha: float = 1.0, inplace: bool = False) -> Any:
    return _activation("elu", x, inplace, alpha)


@_own("leaky_relu")
def _leaky_relu(x: Any, negative_slope: float = 0.01, inplace: bool = False) -> Any:
    return _activation("leaky_relu", x, inplace, negative_slope)


@_own("gelu")
def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        _refuse(f"gelu with approximate={approximate!r}")
    return lb.gelu(x) if approximate == "none" else lb.gelu_tanh(x)


@_own("softplus")
def _softplus(x: Any, beta: float = 1, threshold: float | None = None) -> Any:
    """Without a threshold it is the true function, also past PyTorch's default of 20."""
    scaled = _scaled(x, beta)
    smooth = _operation("softplus")(scaled)
    smooth = smooth if beta == 1 else smooth / beta
    return smooth if threshold is None else lb.where(scaled > threshold, x, smooth)


@_own("logit")
def _logit(x: Any, eps: float | None = None) -> Any:
    if eps is not None and eps > 0.5:
        _refuse("logit with an eps over 0.5, whose bounds cross")
    return _operation("logit")(x if eps is None or eps < 0 else lb.clamp(x, eps, 1 - eps))


@_own("polygamma")
def _polygamma(first: Any, second: Any) -> Any:
    """The method is `x.polygamma(n)`, and the function `polygamma(n, x)`."""
    n, x = (second, first) if _is_array(first) and isinstance(second, int) else (first, second)
    return lb.polygamma(n, x)


@_own("copy", "clone")
def _clone(x: Any) -> Any:
    return lb.clone(x)


@_own("detach")
def _detach(x: Any) -> Any:
    return _core.detach(x) if _is_float(x) else x


@_own("astype")
def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    same = _adapters.dtype_name(dtype) == _core.dtype_of(x)
    return x if same and not copy and isinstance(x, _core.Value) else lb.astype(x, dtype)


@_own("type_as", "type")
def _type(x: Any, dtype: Any, *, copy: bool = False, non_blocking: bool = False) -> Any:
    if isinstance(dtype, str | int) or _is_device(dtype):
        _refuse("that moves an array between devices: .to takes a dtype")
    if _is_tensor(dtype) and dtype.device != x.device:
        _refuse("that moves an array to the device of another")
    return _astype(x, getattr(dtype, "dtype", dtype), copy=copy)


@_own("to")
def _to(x: Any, *args: Any, device: Any = None, dtype: Any = None, **options: Any) -> Any:
    """A move to the device that it is on is none."""
    if args and device is None and _is_device(args[0]):
        device, args = args[0], args[1:]
    if device is not None and not (_is_device(device) and device == x.device):
        _refuse("that moves an array between devices: .to takes a dtype")
    given = [*args, *([] if dtype is None else [dtype])]
    return _type(x, *(given or [x.dtype]), **options)


def _is_device(x: Any) -> bool:
    return type(x).__name__ == "device"


def _is_tensor(x: Any) -> bool:
    return hasattr(x, "device") and _spelled_shapes.library_of(x) == "PyTorch"


for _name, _dtype in _TORCH_CASTS.items():
    _OWN[_name] = functools.partial(_astype, dtype=_dtype, copy=False)
