"""The array API namespace of a stand-in: its library's own, but for what would end the pass."""

import functools
import importlib
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from lastbit import _core, _spelled_reductions, _spelled_shapes, _spellings
from lastbit import _functions as lb

Function = Callable[..., Any]

_MODULES = {"NumPy": "numpy", "PyTorch": "torch", "CuPy": "cupy", "JAX": "jax.numpy"}
# JAX's mean what NumPy's do, on floats. It hands none of them over.
_OF_JAX = """
abs acos acosh add asin asinh atan atan2 atanh ceil copysign cos cosh divide equal exp expm1 floor
greater greater_equal hypot isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp
logical_and logical_not logical_or logical_xor maximum minimum multiply negative not_equal pow
reciprocal sign signbit sin sinh sqrt square subtract tan tanh trunc where clip astype
"""
_JAX_SHAPES = (
    "reshape squeeze expand_dims moveaxis stack flip matmul zeros_like ones_like full_like"
)


class Namespace(ModuleType):
    """Code that knows NumPy's namespace by name calls np.asarray, so that one has another."""

    def __init__(self, base: ModuleType, library: str) -> None:
        super().__init__("lastbit.numpy" if library == "NumPy" else base.__name__)
        self._base = base
        own: dict[str, Function] = {"asarray": _as_array}
        if library == "JAX":
            names = [*_OF_JAX.split(), *_spelled_reductions.NUMPY]
            own |= {name: functools.partial(_spelled, name) for name in names}
            own |= {name: _spelled_shapes.NUMPY[name] for name in _JAX_SHAPES.split()}
            own["concat"] = _spelled_shapes.NUMPY["concatenate"]
            own["permute_dims"] = _spelled_shapes.NUMPY["transpose"]
        elif base.__name__ != _MODULES[library]:
            own["clip"] = _clip
        for name, record in own.items():
            if hasattr(base, name):
                setattr(self, name, functools.partial(_call, library, record, getattr(base, name)))

    def __getattr__(self, name: str) -> Any:
        if name == "special" and self.__name__ == "lastbit.numpy":  # where SciPy looks for them
            return importlib.import_module("scipy.special._ufuncs")
        return getattr(self._base, name)


def _spelled(name: str, *args: Any, **kwargs: Any) -> Any:
    return _spellings._call(name, args, kwargs)


def _call(library: str, record: Function, own: Function, /, *args: Any, **kwargs: Any) -> Any:
    stand_ins = [x for x in _core.leaves_of((args, kwargs)) if isinstance(x, _core.Value)]
    if not stand_ins:
        return own(*args, **kwargs)

    def checked(*args: Any, **kwargs: Any) -> Any:
        if any(_core.has_labels(x) or _spelled_shapes.library_of(x) != library for x in stand_ins):
            raise TypeError(f"fuse: an argument of {own.__name__} is no plain array of {library}")
        return record(*args, **kwargs)

    return _core.spelled(checked, own, args, kwargs, None)


def _as_array(x: Any, /, dtype: Any = None, *, device: Any = None, copy: Any = None) -> Any:
    kind = _core.type_of(x) if isinstance(x, _core.Value) else object
    is_numpys = kind is not None and issubclass(kind, np.ndarray | np.generic)
    if kind is object or (is_numpys and kind is not np.ndarray) or device not in (None, x.device):
        raise TypeError("fuse: lastbit has no operation asarray, but of an array on that device")
    converts = dtype is not None and dtype != x.dtype
    if converts and copy is False:
        raise ValueError("asarray: another dtype needs a copy")
    return lb.astype(x, x.dtype if dtype is None else dtype) if converts or copy else x


def _clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """The standard's keeps the dtype of x."""
    if not _spelled_reductions._is_float(x):
        raise TypeError("fuse: lastbit has no operation clip of integers, by the standard's rules")
    return lb.astype(lb.clamp(x, min, max), x.dtype)


_namespace = functools.cache(Namespace)


def find(x: Any, caller: FrameType) -> ModuleType | None:
    """`caller` may be a copy of array_api_compat, whose wrappers then serve."""
    library = _spelled_shapes.library_of(x)
    if library not in _MODULES or _core.has_labels(x):
        return np if issubclass(_core.type_of(x) or object, np.ndarray) else None
    package, found, _ = str(caller.f_globals.get("__name__")).partition("array_api_compat.")
    if not found:
        return _namespace(importlib.import_module(_MODULES[library]), library)
    prefix = "" if library == "JAX" else package + found
    base = importlib.import_module(prefix + _MODULES[library])
    # It refuses arrays of two namespaces.
    others = [y for y in caller.f_locals.get("xs", ()) if not isinstance(y, _core.Value)]
    if any(hasattr(y, "shape") for y in others) or (library == "NumPy" and _treats_nans(caller)):
        return base
    return _namespace(base, library)


def _treats_nans(frame: FrameType | None) -> bool:
    """SciPy follows a `nan_policy` in full only in NumPy's own namespace."""
    while frame is not None and str(frame.f_globals.get("__name__")).startswith("scipy."):
        if (
            "nan_policy" in frame.f_code.co_varnames + frame.f_code.co_cellvars
            and frame.f_locals.get("nan_policy") != "propagate"
        ):
            return True
        frame = frame.f_back
    return False
