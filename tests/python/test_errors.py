"""A refused call names the function, the argument and the cause, and writes nothing."""

import lastbit as lb
import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

ONES = np.ones(4)
INTEGERS = np.ones(4, np.int8)

REFUSED = {
    "erf: x .*complex128": (TypeError, lambda out: lb.erf(ONES + 0j, out=out)),
    "add_: y .*complex": (TypeError, lambda out: lb.add_(out, 1j)),
    "add: y .*complex64": (TypeError, lambda out: lb.add(out, np.complex64(1), out=out)),
    "erf: x .*float8_e5m2": (TypeError, lambda out: lb.erf(ONES.astype(ml_dtypes.float8_e5m2))),
    "erf: x .*datetime64": (TypeError, lambda out: lb.erf(np.zeros(4, "M8[s]"), out=out)),
    "erf: x .*object": (TypeError, lambda out: lb.erf([1, None, 2, 3], out=out)),
    "erf: x .*str": (TypeError, lambda out: lb.erf("1", out=out)),
    "add: y .*NoneType": (TypeError, lambda out: lb.add(out, None, out=out)),
    "add: y is missing": (TypeError, lambda out: lb.add(ONES, out=out)),
    "add: x was given twice": (TypeError, lambda out: lb.add(ONES, 1, x=ONES, out=out)),
    "erf: has no argument where": (TypeError, lambda out: lb.erf(ONES, out=out, where=True)),
    "erf_: has no argument out": (TypeError, lambda out: lb.erf_(out, out=out)),
    "erf: takes at most 1": (TypeError, lambda out: lb.erf(ONES, out)),
    "erf_: x .*float": (TypeError, lambda out: lb.erf_(0.5)),
    "erf_: x .*list": (TypeError, lambda out: lb.erf_([0.5])),
    "erf: out .*list": (TypeError, lambda out: lb.erf(ONES, out=[0.0] * 4)),
    "erf: .*int64": (TypeError, lambda out: lb.erf(ONES, out=out.view(np.int64))),
    "nextafter: .*float": (TypeError, lambda out: lb.nextafter(INTEGERS, 1, out=out)),
    "astype: dtype .*complex64": (TypeError, lambda out: lb.astype(out, np.complex64)),
    "astype: dtype .*None": (TypeError, lambda out: lb.astype(out, None)),
    "clone: x .*float": (TypeError, lambda out: lb.clone(1.0)),
    r"add: y .*\(3,\)": (ValueError, lambda out: lb.add(ONES, np.ones(3))),
    r"add: y .*\(2, 4\)": (ValueError, lambda out: lb.add_(out, np.ones((2, 4)))),
    "add: y .*int8": (ValueError, lambda out: lb.add(INTEGERS, 128, out=out)),
    "mul: x .*int8": (ValueError, lambda out: lb.mul(2**70, INTEGERS, out=out)),
    "erf: .*overlaps itself": (
        ValueError,
        lambda out: lb.erf(ONES, out=as_strided(out, (4,), (0,))),
    ),
    "fill_: .*overlaps itself": (
        ValueError,
        lambda out: lb.fill_(as_strided(out, (3, 2), (8, 8)), 1),
    ),
    "erf: .*read-only": (
        ValueError,
        lambda out: lb.erf(ONES, out=as_strided(out, writeable=False)),
    ),
    "neg: .*read-only": (ValueError, lambda out: lb.neg_(np.float64(1))),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal(message):
    error, call = REFUSED[message]
    out = np.full(4, 7.0)
    with pytest.raises(error, match=message):
        call(out)
    assert out.tolist() == [7] * 4


def test_a_result_too_large_to_allocate():
    column = np.broadcast_to(1.0, (2**28, 1))
    with pytest.raises(MemoryError):
        lb.add(column, column.T)


def test_libraries_do_not_mix():
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(4)
    for call in (
        lambda: lb.add_(tensor, ONES),
        lambda: lb.add(ONES, 1, out=tensor),
        lambda: lb.add(tensor, [1.0]),
        lambda: lb.fuse(lambda x: lb.add(x, ONES))(tensor, out=tensor),
    ):
        with pytest.raises(TypeError, match=r"is from NumPy but .* is from PyTorch"):
            call()
    assert not tensor.any()


def test_devices_do_not_mix():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    with pytest.raises(ValueError, match=r"(?i)add: y .*cpu"):
        lb.add(torch.ones(4, device="cuda"), torch.ones(4))
