"""Promotion, against NumPy and PyTorch themselves, and casts."""

import itertools

import lastbit as lb
import numpy as np
import pytest
from support import (
    BFLOAT16,
    DTYPES,
    FLOATS,
    INTEGERS,
    assert_same,
    is_float,
    round_once,
    special_values,
)

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != BFLOAT16]


def test_promotion_is_numpys():
    arrays = [np.ones(shape, dtype) for dtype in NUMPY_DTYPES for shape in (2, ())]
    scalars = [dtype.type(1) for dtype in NUMPY_DTYPES]
    for x, y in itertools.product(arrays + scalars, [*arrays, *scalars, True, 1, 1.5]):
        for ours, theirs in (lb.add, np.add), (lb.maximum, np.maximum), (lb.div, np.divide):
            assert_same(ours(x, y), theirs(x, y), (ours, repr(x), repr(y)))
            assert_same(ours(y, x), theirs(y, x), (ours, repr(y), repr(x)))
        assert_same(lb.where(True, x, y), np.where(True, x, y))
        assert_same(lb.fuse(lambda a, b: a * b)(x, y), x * y, (repr(x), repr(y)))


def test_promotion_is_pytorchs():
    torch = pytest.importorskip("torch")
    names = [dtype.name for dtype in DTYPES if dtype.kind != "u" or dtype.itemsize == 1]
    tensors = [torch.ones(shape, dtype=getattr(torch, n)) for n in names for shape in (2, ())]
    for x, y in itertools.product(tensors, [*tensors, True, 1, 1.5, np.float64(2), np.int16(2)]):
        for ours, theirs in (lb.mul, torch.mul), (lb.div, torch.div):
            for result in ours(x, y), lb.fuse(ours)(x, y):
                assert result.dtype == theirs(x, y).dtype, (ours, x, y)
                assert torch.equal(result, theirs(x, y))


@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
def test_integers_in_a_float_function(dtype, library):
    expected = np.ones(2, np.float32 if library.is_torch else np.float64)
    assert_same(library.get(lb.sqrt(library.put(np.ones(2, dtype)))), expected)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ("float16", "float32"),
        ("float64", "float64"),
        ("bool", "bfloat16"),
        ("int8", "bfloat16"),
        ("int16", "float32"),
        ("int32", "float64"),
    ],
)
def test_bfloat16_in_numpy(other, expected):
    assert_same(lb.add(np.ones(2, BFLOAT16), np.ones(2, other)), np.full(2, 2, expected))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_numbers_with_16_bit_arrays(dtype, device):
    values = np.array([0.1, 3, 1e-3], dtype)
    h = device.put(values)
    assert device.get(lb.equal(h, 0.1)).tolist() == [True, False, False]
    assert_same(device.get(lb.mul(h, 1.0007)), (np.float32(values) * 1.0007).astype(dtype))
    assert_same(device.get(lb.mul(h, 1e5)[2]), (np.float32(values[2]) * 1e5).astype(dtype))
    assert_same(device.get(lb.nextafter(h, 0.1)[0]), values[0])


@pytest.mark.parametrize("first", INTEGERS, ids=str)
def test_integers_compare_exactly(first, device):
    x = special_values(first)[:, None]
    for y in map(special_values, ("int8", "int64", "uint64")):
        for ours, theirs in (lb.less, np.less), (lb.equal, np.equal):
            exact = theirs(x.astype(object), y.astype(object))
            assert_same(device.get(ours(device.put(x), device.put(y))), exact)
    floats = (0.5, 2.0**53, -(2.0**53), 2.0**63, -(2.0**63), 2.0**64, -1e300, np.inf)
    for number in (-(10**400), -(2**63) - 1, -1, 256, 2**63 - 1, 2**63, 2**64 - 1, 2**64, *floats):
        assert_same(device.get(lb.less(device.put(x), number)), x.astype(object) < number)
        assert_same(device.get(lb.equal(number, device.put(x))), x.astype(object) == number)


def test_an_integer_is_not_rounded_onto_a_float_number(device):
    x = device.put(np.array([2**53 - 1, 2**53, 2**53 + 1]))
    for equal in lb.equal, lb.fuse(lb.equal):
        assert device.get(equal(x, 2.0**53)).tolist() == [False, True, False]
    assert lb.greater(2**53 + 1, 2.0**53)
    assert lb.less(2**63 - 1, 2.0**63)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_clamp_takes_bounds_beyond_an_integer_dtype(dtype, device):
    values = special_values(dtype)
    x, under, over = device.put(values), np.iinfo(dtype).min - 1, np.iinfo(dtype).max + 1
    for bounds in [(under, over), (under, 5), (5, 10**30), (-(10**30), None), (None, over)]:
        assert_same(device.get(lb.clamp(x, *bounds)), np.clip(values, *bounds), bounds)
    for bounds in [(over, None), (None, under)]:
        with pytest.raises(ValueError, match="cannot hold"):
            lb.clamp(x, *bounds)


def test_out_does_not_change_the_dtype_computed_in(device):
    for source, target in itertools.product(FLOATS, FLOATS):
        x = device.put(np.linspace(0.1, 3, 50).astype(source))
        for function in lb.sqrt, lb.erf:
            expected = round_once(device.get(function(x)).astype(float), target)
            assert_same(device.get(function(x, out=device.put(np.zeros(50, target)))), expected)


def cast_reference(values, dtype):
    if dtype == np.bool:
        return values != 0
    if not is_float(values.dtype):
        if not is_float(dtype) or dtype.itemsize > 2:
            return values.astype(dtype)
        odd = [
            n if abs(n) < 2**53 or n % 2048 == 0 else n >> 11 << 11 | 2048 for n in values.tolist()
        ]
        return round_once(np.array(odd, float), dtype)
    if is_float(dtype):
        return round_once(values.astype(float), dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    finite = np.nan_to_num(values.astype(float)).tolist()
    return np.array([int(min(max(value, low), high)) for value in finite], dtype)


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source, device, rng):
    bits = rng.integers(0, 2 if source == np.bool else 256, 500 * source.itemsize, np.uint8)
    values = np.concatenate([special_values(source), bits.view(source)])
    if is_float(source):
        limits = np.ldexp(1.0, [7, 8, 15, 16, 31, 32, 63, 64])[:, None] * [1, -1, 1 - 2**-24]
        values = np.concatenate([values, limits.ravel().astype(source)])
    elif source.itemsize > 2:  # just past a tie of bfloat16, and of float32
        ties = (
            [2**24 + 2**16, 2**24 + 3 * 2**16, 2**30 + 2**22, 2**30 + 2**6]
            if source.itemsize == 4
            else [2**52 + 2**44, 2**62 + 2**54, 2**62 + 3 * 2**54 - 2, 2**62 + 2**38]
        )
        near = (np.array(ties, np.int64)[:, None] + [-1, 0, 1]).ravel()
        values = np.concatenate([values, near.astype(source), (-near).astype(source)])
    for target in DTYPES:
        result = lb.astype(device.put(values), target.name)
        assert_same(device.get(result), cast_reference(values, target), target)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_16_bit_casts_are_exhaustive_and_round_once(dtype, device):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    for target in FLOATS:
        expected = round_once(every.astype(float), target)
        assert_same(device.get(lb.astype(device.put(every), target.name)), expected)
    finite = np.unique(every[np.isfinite(every)].astype(float))
    beyond = 2 * finite[-1] - finite[-2]
    edges = np.concatenate([[-beyond], finite, [beyond]])
    for source in FLOATS[2:]:
        ties = ((edges[:-1] + edges[1:]) / 2).astype(source)
        near = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
        expected = round_once(near.astype(float), dtype)
        assert_same(device.get(lb.astype(device.put(near), dtype.name)), expected)


def test_fill_casts_its_number(device):
    for dtype, value, expected in [
        ("float16", 1 + 2**-11 + 2**-40, 1 + 2**-10),
        ("int8", -1e9, -128),
        ("int32", float("nan"), 0),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("bool", 0.5, True),
    ]:
        filled = lb.fill_(device.put(np.ones(3, dtype)), value)
        assert_same(device.get(filled), np.full(3, expected, dtype))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_64_bit_integers_round_once_to_bfloat16(dtype):
    low, tie, high = 2**62, 2**62 + 2**54, 2**62 + 2**55
    cases = {tie - 1: low, tie: low, tie + 1: high, high + 2**54 - 1: high, 2**63 - 1: 2**63, 0: 0}
    cases |= {-k: -v for k, v in cases.items()} if dtype == "int64" else {2**64 - 1: 2**64}
    x = np.array(list(cases), dtype)
    expected = np.array([float(value) for value in cases.values()]).astype(BFLOAT16)
    assert_same(lb.astype(x, "bfloat16"), expected)
    assert_same(lb.fuse(lambda v: v + 0)(x, out=np.empty_like(expected)), expected)
    assert_same([lb.fill_(np.empty((), BFLOAT16), number) for number in cases], expected)
    through = lb.grad(lambda v: v * v.astype(dtype).astype("bfloat16"))
    assert through(np.array([3.5])) == 3
