"""Whole quotients, bitwise functions, ldexp and their kin, and the operators that spell them."""

import operator
from fractions import Fraction

import lastbit as lb
import numpy as np
import pytest
from labelled import assert_identical
from support import FLOATS, INTEGERS, assert_same, random_values, round_once, special_values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DIVISIONS = ["floor_divide", "remainder", "fmod"]
BITWISE = [f"bitwise_{name}" for name in ("and", "or", "xor", "left_shift", "right_shift")]
OPERATORS = ["floordiv", "mod", "and", "or", "xor", "lshift", "rshift"]


def pairs(rng, dtype):
    """All mixes of special values, small whole numbers and any bits."""
    bits = np.frombuffer(rng.bytes(60 * dtype.itemsize), dtype)
    small = np.array([*range(-9, 10), 15, 16, 31, 32, 63, 64]).astype(dtype)
    values = np.concatenate([special_values(dtype), random_values(rng, dtype, 40), small, bits])
    return [axis.ravel() for axis in np.meshgrid(values, values)]


def compute(device, name, *arguments):
    return device.get(getattr(lb, name)(*map(device.put, arguments)))


@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
def test_integers_are_numpys(dtype, device, rng):
    x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool) if dtype.kind == "b" else pairs(rng, dtype)
    for name in DIVISIONS + BITWISE:
        expected = getattr(np, name)(x, y)
        if device.is_torch and expected.dtype != dtype:  # of bools
            expected = expected.astype(np.int64)
        assert_same(compute(device, name, x, y), expected, name)
    assert_same(compute(device, "bitwise_invert", x), ~x)
    assert_same(compute(device, "nan_to_num", x), x)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_remainders_of_floats(dtype, device, rng):
    x, y = pairs(rng, dtype)
    for name in "fmod", "remainder":
        expected = round_once(getattr(np, name)(x.astype(float), y.astype(float)), dtype)
        assert_same(compute(device, name, x, y), expected, name)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floor_divide_takes_the_floor_of_the_true_quotient(dtype, device, rng):
    x, y = pairs(rng, dtype)
    x = np.concatenate([x, y * rng.integers(-100, 100, y.size).astype(dtype)])
    y = np.concatenate([y, y])
    found = compute(device, "floor_divide", x, y)
    wide_x, wide_y = x.astype(float), y.astype(float)
    expected = np.floor_divide(wide_x, wide_y)
    is_large = np.isfinite(expected) & (abs(expected) > 100)
    assert_same(found[~is_large], expected[~is_large].astype(dtype))
    for k in np.flatnonzero(is_large & np.isfinite(found))[::7]:
        whole = Fraction(wide_x[k]) // Fraction(wide_y[k])
        gap = abs(float(found[k]) - float(np.nextafter(found[k], dtype.type(0))))
        assert abs(int(float(found[k])) - whole) <= (0 if gap < 1 else gap)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ldexp_rounds_once(dtype, device, rng):
    x = np.tile(pairs(rng, dtype)[0], 3)
    n = (rng.integers(-2200, 2200, x.size) >> rng.integers(0, 8, x.size)).astype(np.int32)
    n[:2] = -(2**31), 2**31 - 1
    assert_same(compute(device, "ldexp", x, n), round_once(np.ldexp(x.astype(float), n), dtype))
    assert_same(lb.ldexp(x, 3), x * dtype.type(8))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_selections(dtype, device, rng):
    x, y = pairs(rng, dtype)
    greatest = np.nextafter(dtype.type("inf"), dtype.type(0))
    finite = np.where(np.isnan(x), dtype.type(0), np.clip(x, -greatest, greatest).astype(dtype))
    assert_same(compute(device, "nan_to_num", x), finite)
    kept = lb.nan_to_num(x, 2, posinf=np.inf, neginf=np.nan)
    assert_same(kept, np.select([np.isnan(x), x == -np.inf], np.array([2, np.nan], dtype), x))
    assert_same(compute(device, "positive", x), x)
    product = round_once(x.astype(float) * y.astype(float), dtype)
    assert_same(compute(device, "leaky_relu", x, y), np.where(x > 0, x, product))


def test_nan_to_num_sees_an_overflow_in_16_bits():
    x = np.float16([1000, 3])
    assert_same(lb.fuse(lambda a: lb.nan_to_num(a * a))(x), np.float16([65504, 9]))


@pytest.mark.parametrize("dtype", [*FLOATS[2:], np.dtype("int32")], ids=str)
def test_isclose(dtype, device, rng):
    x, y = pairs(rng, dtype)
    y = np.concatenate([y, (x * (1 + rng.uniform(-2e-5, 2e-5, x.size))).astype(dtype)])
    x = np.concatenate([x, x])
    rounded = np.float32 if device.is_torch and dtype.kind == "i" else dtype  # as PyTorch promotes
    assert_same(compute(device, "isclose", x, y), np.isclose(x.astype(rounded), y.astype(rounded)))
    for options in {"equal_nan": True}, {"rtol": 0.5, "atol": 2}:
        assert_same(lb.isclose(x, y, **options), np.isclose(x, y, **options))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_lerp_reaches_both_ends(dtype, rng):
    x, y = (a[np.isfinite(a) & (a != 0)][:9000] for a in pairs(rng, dtype))
    assert_same(lb.lerp(x, y, 0), x)
    assert_same(lb.lerp(x, y, 1), y)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_small_whole_exponent_gives_the_same_bits_as_a_number_and_among_others(
    dtype, device, rng
):
    x = pairs(rng, dtype)[0][:600]
    x = np.concatenate([x, rng.uniform(-3, 3, 600).astype(dtype)])
    others = (rng.integers(-20, 20, x.size) / 2).astype(dtype)
    for n in range(-9, 10):
        expected = lb.pow(x, n)
        assert_same(compute(device, "pow", x, np.full_like(x, n)), expected)
        mixed = np.where(np.arange(x.size) % 2, others, dtype.type(n))
        assert_same(compute(device, "pow", x, mixed)[::2], expected[::2])


def test_bitwise_functions_refuse_floats():
    for x, y in (np.ones(3), 1), (np.ones(3, np.uint64), np.ones(3, np.int64)), (1.0, 1):
        with pytest.raises(TypeError, match="bitwise_and: takes integers or bools"):
            lb.bitwise_and(x, y)
    assert (lb.bitwise_xor(6, 3), lb.bitwise_invert(True)) == (5, False)


def test_gelu_tanh_has_a_third_derivative():
    x = np.linspace(-6, 6, 101)
    second = lb.derivative(lb.derivative(lb.gelu_tanh))
    difference = (second(x + 1e-6) - second(x - 1e-6)) / 2e-6
    np.testing.assert_allclose(lb.derivative(second)(x), difference, 1e-7, 1e-9)


def forms(name):
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    return [plain, lambda x, y: plain(x, 3), lambda x, y: plain(37, y), in_place]


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name):
    x, y = np.int32([-7, 0, 7, 100]), np.int32([2, 3, 5, 1])
    for f in [*forms(name), lambda x, y: sum(divmod(x, y)) + sum(divmod(9, y)) + ~x]:
        ours, numpys = x.copy(), x.copy()
        assert_same(lb.fuse(f, strict=True)(ours, y), f(numpys, y))
        assert_same(ours, numpys)


def test_operators_on_tensors():
    torch = pytest.importorskip("torch")
    x, y = torch.tensor([-7, 0, 7, 100]), torch.tensor([2, 3, 5, 1])
    captured = x + 1

    def every_form(x, y):
        results = [f(x.clone(), y) for name in OPERATORS for f in forms(name)]
        results += [forms(name)[0](captured, y) for name in OPERATORS]
        return [*results, ~x, *(torch.div(x, y, rounding_mode=m) for m in ("floor", "trunc"))]

    fused = lb.fuse(every_form, strict=True)
    torch.testing.assert_close(fused(x, y), every_form(x, y))

    def chain(x, y):
        x %= 50
        return (x // y << 2) ^ (9 % y) | (x >> 1) & ~y

    compiled = torch.compile(lb.fuse(chain, strict=True), backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(x.clone(), y), chain(x.clone(), y))


def labelled(library, values):
    if library == "masked":
        return np.ma.MaskedArray(values, np.arange(len(values)) == 3)
    module = pytest.importorskip(library)
    return module.Series(values) if library == "pandas" else module.DataArray(values)


@pytest.mark.parametrize("library", ["pandas", "xarray", "masked"])
@pytest.mark.parametrize("name", OPERATORS)
def test_operators_on_labelled_objects_are_their_librarys(library, name):

    x, y = np.array([[-7, 0, 7, 100, 3], [0, 0, 0, 1, 2]])
    for dtypes in ("i8", "i8"), ("f8", "i8"), ("i4", "?"), ("?", "?"):
        for f in forms(name):

            def arguments(dtypes=dtypes):
                return [labelled(library, a.astype(d)) for a, d in zip((x, y), dtypes, strict=True)]

            try:
                expected = f(*arguments())
            except (TypeError, NotImplementedError):
                with pytest.raises((TypeError, NotImplementedError)):
                    lb.fuse(f)(*arguments())
            else:
                assert_identical(lb.fuse(f)(*arguments()), expected)


def test_single_calls_on_pandas_agree_with_its_operators():
    pd = pytest.importorskip("pandas")
    for dtype in "int64", "Int64":
        x, y = pd.Series([-7, 0, 7, 9], dtype=dtype), pd.Series([0, 0, 0, 2], dtype=dtype)
        for function, own in (lb.floor_divide, operator.floordiv), (lb.remainder, operator.mod):
            pd.testing.assert_series_equal(function(x, y), own(x, y))
            pd.testing.assert_series_equal(lb.fuse(function)(x, y), own(x, y))
            pd.testing.assert_series_equal(function(x, 4), own(x, 4))
    x, y = (pd.Series(v, dtype="boolean") for v in ([True, False, None], [None] * 3))
    pd.testing.assert_series_equal(lb.bitwise_and(x, y), x & y)
    pd.testing.assert_series_equal(lb.bitwise_or(x, y), x | y)
