"""Byte-swapped arrays are copied, and must behave as if they were not."""

import lastbit as lb
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided


def steps(a, b, c):
    a += b
    c *= 2
    b -= a
    return a + b * c


def assert_as_numpy(function, memory, views):
    """The same result, and the same bytes in all of the memory."""
    ours, theirs = memory.copy(), memory.copy()
    np.testing.assert_array_equal(lb.fuse(function)(*views(ours)), function(*views(theirs)))
    assert ours.tobytes() == theirs.tobytes()


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize("dtype", [">f2", ">f4", ">f8", ">i2", ">u4", ">i8", ">q"])
def test_random_overlapping_views(dtype, rng):
    def views(x):
        return [x[start::step][:5].view(kind) for start, step, kind in cuts]

    for _ in range(40):
        choices = range(8, 12), [-2, -1, 1, 2], [np.ndarray, Subclass]
        cuts = list(zip(*(rng.choice(each, 3) for each in choices), strict=True))
        assert_as_numpy(steps, rng.integers(0, 9, 24).astype(dtype), views)


@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x, x, x),
        lambda x: (x, x[...], x.T),
        lambda x: (x[:2], x[1:3], x[2:]),
        lambda x: (x[1, 1, ...], x[1, 1, ...], x[1]),
        lambda x: (x[:0], x[:0], x[:0]),
    ],
)
def test_aliases(views):
    assert_as_numpy(steps, np.arange(16).reshape(4, 4).astype(">f4"), views)


def test_fields_of_packed_records():
    records = np.zeros(6, [("flag", "u1"), ("a", ">f4", 2), ("b", "<f4"), ("c", ">f8")])
    for k, name in enumerate(records.dtype.names):
        records[name].T[...] = np.arange(6) + k
    assert_as_numpy(steps, records, lambda r: (r["a"][:, 0], r["b"], r["c"]))
    assert_as_numpy(steps, records, lambda r: (r["a"][1:], r["a"][:-1, ::-1], r["c"][1:, None]))


def test_a_reader_sees_writes_through_another_dtype_or_its_own_overlap():
    def write_then_read(written, read):
        written[0] += 1
        return read + 0

    x = np.arange(1, 7).astype(">f4")
    assert_as_numpy(write_then_read, x, lambda x: (x, x.view(">i4")))
    assert_as_numpy(write_then_read, x, lambda x: (x, np.broadcast_to(x, (3, 6))))
    assert_as_numpy(write_then_read, x, lambda x: [as_strided(x, (3, 4), (4, 4))] * 2)


def test_out():
    def scale(a, b):
        a *= 2
        return b + 1, b * b

    x = np.arange(12).astype(">f8")
    expected = x.copy()
    expected[4:8], expected[8:] = scale(expected[:6], expected[3:7])
    lb.fuse(scale)(x[:6], x[3:7], out=(x[4:8], x[8:]))
    assert x.tolist() == expected.tolist()
    lb.add(x[:-1], x[:0:-1], out=x[1:])
    np.add(expected[:-1], expected[:0:-1], out=expected[1:])
    assert x.tolist() == expected.tolist()
    lb.neg(x, out=x.view("<f8"))
    assert x.view("<f8").tolist() == (-expected).tolist()


def test_refusals_write_nothing():
    x = np.arange(8).astype(">f4")
    pair = lb.fuse(lambda v: (v + 1, v + 2))
    with pytest.raises(ValueError, match="overlaps out"):
        pair(np.ones(4, "f4"), out=(x[:4], x[2:6]))
    with pytest.raises(ValueError, match="overlaps itself"):
        lb.neg_(as_strided(x, (3, 4), (4, 4)))
    for other in x.view("<f4")[:4], x.view(">f8"), x.view("u1")[2:18].view(">f4"):
        with pytest.raises(ValueError, match="shares bytes with another"):
            lb.fuse(steps)(x[:4], other, np.ones(4))
    with pytest.raises(TypeError, match="complex64"):
        lb.fuse(steps)(x[:4], x.view(">c8"), x[4:])
    assert x.tolist() == list(range(8))
