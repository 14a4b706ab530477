"""What the benchmark needs for the interfaces on a GPU: CuPy, and PyTorch's CUDA tensors."""

import ctypes
import importlib
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

import lastbit as lb

from .arrays import Array
from .functions import Function, Spelling, is_installed

LIBRARY_OF = {"cupy": "cupy", "torch-cuda": "torch"}

# Where CuPy differs from NumPy and SciPy.
_CUPY: dict[str, Spelling] = {
    "clamp": "clip",
    "uniform_like": lambda m, x: m.random.random(x.shape, x.dtype),
    "normal_like": lambda m, x: m.random.standard_normal(x.shape, x.dtype),
    "bernoulli": lambda m, p: (m.random.random(p.shape, p.dtype) < p).astype(p.dtype),
    "bernoulli_like": lambda m, x, p: (m.random.random(x.shape, "f") < p).astype(x.dtype),
}


def name() -> str:
    """Of the first GPU, or "" if lastbit can use none."""
    found = re.search(r"cuda:0: (.*), sm_\d+, NVRTC", lb.info())
    return found[1] if found else ""


@cache
def can_run(interface: str) -> bool:
    if not (name() and is_installed(LIBRARY_OF[interface])):
        return False
    return bool(importlib.import_module(LIBRARY_OF[interface]).cuda.is_available())


def wait(interface: str) -> Callable[[], object]:
    """Returns when the GPU has done all that is queued."""
    cuda = importlib.import_module(LIBRARY_OF[interface]).cuda
    function: Callable[[], object] = (
        cuda.runtime.deviceSynchronize if interface == "cupy" else cuda.synchronize
    )
    return function


def upload(array: Array, interface: str) -> Any:
    """A copy on the GPU, with the same strides and the same offset from a cache line."""
    low, high = byte_bounds(array)
    low -= low % 64
    memory = np.asarray((ctypes.c_uint8 * (high - low)).from_address(low))
    offset, library = array.ctypes.data - low, importlib.import_module(LIBRARY_OF[interface])
    if interface == "cupy":
        first = library.asarray(memory).data + offset
        return library.ndarray(array.shape, array.dtype, first, array.strides)
    elements = library.from_numpy(memory).cuda().view(getattr(library, array.dtype.name))
    strides = [stride // array.itemsize for stride in array.strides]
    return elements.as_strided(array.shape, strides, offset // array.itemsize)


def for_cupy(function: Function) -> Function:
    """With CuPy's counterparts of NumPy and SciPy as its peers."""
    importlib.import_module("cupyx.scipy.special")
    peers = {
        "cupy": _CUPY.get(function.name) or function.peers.get("numpy"),
        "cupyx.scipy": function.peers.get("scipy"),
    }
    return replace(function, peers={home: each for home, each in peers.items() if each})
