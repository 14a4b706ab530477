"""Arrays, dtypes and comparisons that the tests share."""

import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("float16"), BFLOAT16, np.dtype("float32"), np.dtype("float64")]
INTEGERS = [np.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]


class Place:
    """Moves NumPy arrays to a library and a device, and back."""

    def __init__(self, name):
        self.name = name
        self.on_gpu = name in ("cuda", "cupy")
        self.is_torch = name in ("torch", "cuda")
        self.module = importlib.import_module("torch" if self.is_torch else name)

    def dtype(self, dtype):
        return getattr(self.module, np.dtype(dtype).name) if self.is_torch else np.dtype(dtype)

    def put(self, array):
        array = np.array(array, order="C")
        if not self.is_torch:
            return self.module.asarray(array)
        bits = self.module.from_numpy(array.view(f"i{array.itemsize}"))
        return bits.to("cuda" if self.on_gpu else "cpu").view(self.dtype(array.dtype))

    def get(self, array):
        if not self.is_torch:
            return array.get() if self.on_gpu else np.array(array)
        dtype = np.dtype(str(array.dtype).removeprefix("torch."))
        bits = array.view(self.dtype(f"i{dtype.itemsize}"))
        return bits.cpu().numpy().copy().view(dtype)

    def strides(self, array):
        """In elements."""
        return (
            array.stride() if self.is_torch else tuple(s // array.itemsize for s in array.strides)
        )

    def permute(self, array, axes):
        return array.permute(tuple(axes)) if self.is_torch else array.transpose(tuple(axes))


def is_float(dtype):
    return np.dtype(dtype) in FLOATS


def assert_same(actual, expected, note=""):
    """The same dtype, shape and bits, but for the sign and payload of NaNs."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), note
    bits = f"u{actual.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    wrong = (actual.view(bits) != expected.view(bits)) & ~both_nan
    places = np.argwhere(wrong)[:4].tolist()
    assert not wrong.any(), f"{note} at {places}: {actual[wrong][:4]} for {expected[wrong][:4]}"


def special_values(dtype):
    dtype = np.dtype(dtype)
    if dtype == np.bool:
        return np.array([False, True])
    if not is_float(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        small = [n for n in (-7, -2, -1, 0, 1, 2, 3, 100) if n >= low]
        return np.array([low, low + 1, *small, high // 2, high // 2 + 1, high - 1, high], dtype)
    info = ml_dtypes.finfo(dtype)
    edges = [info.smallest_subnormal, info.smallest_normal, info.max, 1 + float(info.eps)]
    whole = 2.0**info.nmant
    sizes = [
        0,
        0.1,
        0.5,
        1,
        1.5,
        2.5,
        3,
        whole - 0.5,
        whole + 1,
        np.inf,
        np.nan,
        *map(float, edges),
    ]
    return np.array(sizes + [-size for size in sizes]).astype(dtype)


def random_values(rng, dtype, shape):
    dtype = np.dtype(dtype)
    if is_float(dtype):
        return np.asarray(rng.standard_normal(shape) * 3).astype(dtype)
    return np.asarray(rng.integers(0, 2 if dtype == np.bool else 100, shape)).astype(dtype)


def round_once(values, dtype):
    """float64 to a float dtype, to nearest and ties to even."""
    info = ml_dtypes.finfo(dtype)
    with np.errstate(all="ignore"):
        exponent = np.maximum(np.frexp(values)[1] - 1, info.minexp) - info.nmant
        return np.ldexp(np.rint(np.ldexp(values, -exponent)), exponent).astype(dtype)


def has_gpu():
    return Path("/dev/nvidiactl").exists()


def require(package):
    """Imports a development dependency. Only a machine with a GPU may lack one."""
    with mock.patch.dict(os.environ):  # Paddle would set OMP_NUM_THREADS for later processes
        return pytest.importorskip(package) if has_gpu() else importlib.import_module(package)


def run_script(script, **variables):
    """What it prints in a process of its own, where every use is a first one."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


class Producer:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


def same_tensors(found, expected):
    """Also in nests. NaNs count as equal."""
    require("torch").testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def op_infos():
    """PyTorch's own descriptions of its operators, with samples."""
    require("expecttest")
    return require("torch.testing._internal.common_methods_invocations").op_db
