"""Fusing changes no value, label, dtype, mask or side effect of pandas, xarray and masked objects.

LASTBIT_TEST_SCALE multiplies the number of random programs.
"""

import contextlib
import os
import random
import re
import types
import warnings

import lastbit as lb
import numpy as np
import pytest
from labelled import assert_identical
from support import assert_same

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
pytest.importorskip("pyarrow")

PROGRAMS = 100 * int(os.environ.get("LASTBIT_TEST_SCALE", "1"))


def values(rng, shape):
    dtype = rng.choice(["f8", "f8", "f8", "f8", "f4", "f4", "i8", "i2", "?"])
    choices = [-3, -1, 0, 1, 2, 4, 7, *([0.5, np.nan] if dtype[0] == "f" else [])]
    return np.array(rng.choices(choices, k=int(np.prod(shape)))).astype(dtype).reshape(shape)


def pandas_object(rng):
    rows = rng.choice([[0, 1, 2]] * 9 + [[2, 0, 1], [1, 2, 5], [0, 0, 1]])
    rows = pd.Index(rows, name=rng.choice([None, "i", "i"]))
    if rng.random() < 0.2:
        levels = [rows, pd.Index([0, 1, 1], name="j")]
        rows = pd.MultiIndex.from_arrays(levels[:: rng.choice([1, 1, -1])])
    name, kind = rng.choice([None, "a", "b"]), rng.random()
    if kind < 0.1:
        return pd.Index(values(rng, 3), name=name)
    if kind < 0.65:
        x = pd.Series(values(rng, 3), rows, name=name)
    else:
        x = pd.DataFrame(values(rng, (3, 3)), rows, rng.choice([[0, 1, 2]] * 4 + [[1, 0, 2]]))
        if rng.random() < 0.2:
            x[1] = values(rng, 3)
    if rng.random() < 0.2:
        backend = rng.choice(["numpy_nullable", "pyarrow"])
        x = (x * rng.choice([1, 0.25])).convert_dtypes(dtype_backend=backend)
    x.attrs = rng.choice([{}, {}, {"unit": "m"}, {"unit": "s", "n": 1}])
    return x


def xarray_object(rng):
    dims = rng.choice([("t", "s")] * 3 + [("s",), ("s",), ("t",), ("s", "t"), ("z",), ()])
    attrs = rng.choice([{}, {"unit": "m"}, {"unit": "s", "n": 1}])
    x = xr.Variable(dims, values(rng, (3,) * len(dims)), attrs)
    if rng.random() < 0.15:
        return x
    coords = {dim: rng.choice([[0, 1, 2]] * 8 + [[2, 1, 5]]) for dim in dims if rng.random() < 0.8}
    coords |= rng.choice([{}, {}, {"h": 1}, {"h": 2}])
    x = xr.DataArray(x, coords, name=rng.choice([None, "a", "b"]))
    kind = rng.random()
    return x.to_dataset(name="v") if kind < 0.05 else x.chunk() if kind < 0.1 else x


def masked_object(rng):
    shape = rng.choice([(3,), (3,), (3, 3), (3, 3), (3, 1), ()])
    mask = np.reshape([rng.random() < 0.3 for _ in range(int(np.prod(shape)))], shape)
    return np.ma.array(
        values(rng, shape),
        mask=rng.choice([mask, mask, mask, np.ma.nomask]),
        fill_value=rng.choice([None, 5]),
        hard_mask=rng.random() < 0.2,
    )


# The libraries' own steps are ones that round as lastbit's do. x and y are objects, and k is
# anything. d and its plain neighbour e are captured, and `rate` changes from call to call.
COMMON = """
x + k; k + x; x - k; k - x; x * k; k * x; x / k; k / x; -x; +x; abs(x); (x * 1) ** 2; x < k
k >= x; x == y; x != k; (x > 0) & (y < 2); (x > 0) | (y < 2); ~(x > 0); np.add(x, k); np.floor(x)
np.multiply(k, x); np.divide(x, k); np.sqrt(x * 0.5); np.maximum(x, k); np.fmin(x, k); np.isnan(x)
np.logical_and(x, y); np.clip(x, 0, 2); np.where(x > 0, x, y); np.asarray(x); np.max(x); x.round()
(x > 0).sum(); np.sum(x > 0); x.astype("f4"); x.copy(); x.T; x.clip(0, 2); x.mean(); x[0]; x[::-1]
lb.exp(x); lb.log(x); lb.add(x, k); lb.mul(k, x); lb.div(x, y); lb.hypot(x, k); lb.fma(x, y, k)
lb.pow(x, k); lb.fmax(x, k); lb.less(x, k); lb.isnan(x); lb.logical_or(x > 0, y > 0); lb.clamp(x, k)
lb.clamp(x, max=k); lb.where(x > 0, y, k); lb.where(x > 0, x, 0); lb.where(x > 0, k, y); lb.clone(x)
lb.astype(x, "f4"); lb.stop_gradient(x); lb.sum(x); lb.sum(x, 0); lb.sum(x, -1); lb.sum(x, -1, True)
lb.uniform_like(x, seed=n); lb.bernoulli_like(x, y > 0, seed=n); lb.contiguous(x); lb.copy(x)
x += k; x *= k; x -= y; lb.add_(x, k); lb.neg_(x); lb.fill_(x, 2); lb.mul(y, 2, out=x); lb.zero_(x)
lb.copy(y, out=x); lb.bernoulli_(x, 0.5, seed=n); x[0] = 4; plain += 1; e[0] = 3; plain *= x
state["m"] = x * rate; state["m"] += k; state["m"] + x; state["list"][0] -= k; state["list"][0] * x
state["list"].append(x + 1); holder.x = x - 1; holder.x * y; holder.x += k; x; lb.fuse(abs)(x)
"""
PANDAS = """
x.iloc[::-1]; x.abs(); x.add(y); x.where(y > 0); x.fillna(1); (x > 0).sum(axis=1); x.to_numpy()
x.values; lb.sum(x, "columns"); x.iloc[0] = 4; x.loc[1] = 2; x.name = "new"; x.shift()
x.attrs["set"] = 1; x.index = [7, 8, 9]; x.fillna(3, inplace=True); x[x > 0]; x[x > 1] = 0; x.pow(2)
pd.concat([x, y]); d.where(x > 0); d.add(x); pd.DataFrame({"c": x}); x.div(y, axis=0); pd.isna(x)
lb.astype(x, "Float64"); x.astype(y.dtype); x * x.size; x.name; x.index.name = "z"
x.groupby(level=0).max(); x.mul(y, level="i"); pd.Series(x); d[x > 0]; x + [1, 2, 3]
pd.Series(plain) * x
x + pd.NA; x[0] = k if x.ndim == 2 else lb.sum(k); d[0] = x if d.ndim == 2 else lb.sum(x)
"""
XARRAY = """
(x > 0).sum("t"); lb.sum(x, "t"); lb.sum(x, ["s"]); x.where(y > 0); x.data; x.isel(s=0); x * x.ndim
x.values[...] = 2; x.name = "new"; x.attrs["set"] = 1; x.coords["h"] = 5; xr.where(x > 0, x, y)
d.where(x > 0); xr.concat([x, y], "new"); x.variable; x["s"]; xr.Dataset({"v": x}); d[...] = x
xr.DataArray(plain * 2); xr.DataArray(x); xr.align(x, y)[1]; xr.zeros_like(x); np.asarray(x)[0] = 6
"""
MASKED = """
x.filled(0); x.mask; x.data; x[1] = np.ma.masked; x + np.ma.masked; (x > 0).sum(0); x.mask = False
np.ma.where(x > 0, x, y); np.ma.sqrt(x); x.fill_value = 1; x.harden_mask(); x * x.count()
x.mask[0] = True; x.data[0] = 6; np.ma.array(plain, mask=x.mask); np.ma.masked_less(x, 1); x /= k
np.ma.getmaskarray(x); np.ma.concatenate([x, y]); x ** (y > 0); 2 ** (x > 0); d[...] = x
np.sqrt(x) if x.dtype.kind == "f" else x; (x * 0.5) ** 0.5
"""
KINDS = {
    "pandas": (pandas_object, PANDAS),
    "xarray": (xarray_object, XARRAY),
    "masked": (masked_object, MASKED),
}


def alias_of(rng, x):
    """The object itself, or one on the same memory."""
    if np.ma.isMaskedArray(x):
        return rng.choice([x, x.view(), x.data, x.mask if x.mask.ndim else x])
    has_memory = isinstance(x, xr.DataArray) and not x.chunks
    return rng.choice([x, x.copy(deep=False), x.data if has_memory else x])


def outcome(kind, seed, lines, results="[]", transform=lambda f: f):
    """The results of two calls, and every object that they could change."""
    rng = random.Random(seed)
    made = [KINDS[kind][0](rng) for _ in range(7)]
    made += [values(rng, rng.choice([3, (3, 3)])) for _ in range(2)]
    if rng.random() < 0.4:
        source, place = rng.sample(range(7), 2)
        made[place] = alias_of(rng, made[source])
    a, b, c, d, m, entry, held, plain, e = made
    state, holder = {"m": m, "list": [entry]}, types.SimpleNamespace(x=held)
    names = {"lb": lb, "np": np, "pd": pd, "xr": xr, "captured": (d, e), "holder": holder}
    source = ["def f(a, b, c, plain, state, rate):", "d, e = captured", *lines, f"return {results}"]
    exec("\n    ".join(source), names)
    f = transform(names["f"])
    with warnings.catch_warnings(action="ignore"):
        returned = f(a, b, c, plain, state, 0.5) + f(a, b, c, plain, state, 3)
    return [*returned, *made, state["m"], *state["list"], holder.x]


def program(kind, seed, most=10):
    """Lines that the plain function gets through, and what it returns."""
    rng = random.Random(seed)
    steps = re.split(r"; |\n+", (COMMON + KINDS[kind][1]).strip())
    names, lines = list("abcd"), []
    for n in range(rng.randint(2, most)):
        others = [*names, "plain", "e", "rate", "2", "1.5", "True", "np.float32(2)"]
        x, y = (rng.choice(names[-2:] + names) for _ in "xy")
        words = {"x": x, "y": y, "k": rng.choice(others), "n": str(n)}
        pieces = re.split(r"(?<![.\"])\b([xykn])\b", rng.choice(steps))
        step = "".join(words.get(piece, piece) for piece in pieces)
        is_statement = re.search(r" [-+*/]?= |inplace|append", step)
        line = step if is_statement else f"v{n} = {step}"
        try:
            outcome(kind, seed, [*lines, line])
        except Exception:
            continue
        lines.append(line)
        names += [] if is_statement else [f"v{n}"]
    return lines, f"[{', '.join(rng.sample(names[:-1], 2))}, {names[-1]}]"


def assert_indistinguishable(actual, expected):
    """Also in what is under a mask, and in whether there is one."""
    if type(expected) is np.ndarray and expected.dtype == object:
        assert repr(actual) == repr(expected)
    elif isinstance(expected, tuple | str | np.dtype | pd.api.extensions.ExtensionDtype | None):
        assert actual == expected
    elif expected is pd.NA:
        assert actual is pd.NA
    else:
        assert_identical(actual, expected)
    if np.ma.isMaskedArray(expected):
        assert_same(actual.data, expected.data)
        assert_same(actual.mask, expected.mask)


@contextlib.contextmanager
def noting(kind, seed, lines, results):
    try:
        yield
    except Exception as error:
        error.add_note("\n".join([f"{kind}, seed {seed}:", *lines, f"return {results}"]))
        raise


@pytest.mark.parametrize("kind", KINDS)
def test_random_programs(kind):
    for seed in range(PROGRAMS):
        lines, results = program(kind, seed)
        expected = outcome(kind, seed, lines, results)
        with noting(kind, seed, lines, results):
            for x, y in zip(outcome(kind, seed, lines, results, lb.fuse), expected, strict=True):
                assert_indistinguishable(x, y)


def has_converted(kind, seed):
    """Whether a gradient would give some object's columns a common NumPy dtype."""
    frames = [pd.DataFrame(x) for x in outcome(kind, seed, []) if hasattr(x, "iloc")]
    return any(x.dtypes.nunique() > 1 or not isinstance(x.dtypes.iloc[0], np.dtype) for x in frames)


@pytest.mark.parametrize("kind", KINDS)
def test_a_function_that_is_differentiated_has_its_own_value_or_is_refused(kind):
    def differentiated(f):
        def call(a, *rest):
            return [lb.value_and_grad(lambda a: f(a, *rest)[0])(a)[0]]

        return call

    compared = 0
    for seed in range(PROGRAMS):
        lines, _ = program(kind, seed, 3)
        last = f"[{(['a', *re.findall(r'v[0-9]+', ' '.join(lines))])[-1]}]"
        try:
            actual = outcome(kind, seed, lines, last, differentiated)
        except (TypeError, ValueError):
            continue
        compared += 1
        with noting(kind, seed, lines, last):
            for x, y in zip(actual, outcome(kind, seed, lines, last), strict=True):
                if isinstance(y, pd.Series | pd.DataFrame) and has_converted(kind, seed):
                    x, y = x.astype(float).round(3), y.astype(float).round(3)
                assert_identical(x, y)
    assert compared >= PROGRAMS // 10


def series(**options):
    return pd.Series([1.0, 4.0, 9.0], pd.Index([2, 0, 1], name="i"), name="x", **options)


def field():
    return xr.DataArray(
        [[1.0, 4.0, 9.0], [16.0, 0.0, 1.0]], {"t": [5, 6], "s": [1, 2, 3]}, name="x"
    )


def masked():
    return np.ma.array([1.0, 4.0, 0.0, -1.0, 9.0], mask=[0, 1, 0, 0, 0], fill_value=7)


ALIGNED = {
    "series": lambda: (series(), series() * 2),
    "levels": lambda: (field().to_series(), field().to_series() + 1),
    "frame and series": lambda: (field().to_pandas(), field()[0].to_pandas()),
    "dimensions": lambda: (field()[:, 0], field().T),
    "variables": lambda: (field().variable, field().variable.T),
    "masks": lambda: (masked(), masked()[::-1]),
}


@pytest.mark.parametrize("case", ALIGNED)
def test_a_chain_on_aligned_objects_is_one_pass(case):
    x, y = ALIGNED[case]()

    def chain(x, y):
        return lb.where(x > 1, lb.exp(-x) * y, np.sqrt(x) / y) + (y - 1.5) ** 2

    with np.errstate(all="ignore"):
        assert_indistinguishable(lb.fuse(chain, strict=True)(x, y), chain(x, y))


@pytest.mark.parametrize("captured", [series(), field().T, field().variable.T])
def test_a_captured_object_on_the_left_joins_the_pass(captured):
    x = captured.T + 1
    assert_identical(lb.fuse(lambda x: captured * x + 1, strict=True)(x), captured * x + 1)
    assert_identical(lb.grad(lambda x: captured * x)(x), captured.T)


def test_sums_and_subscripts_mean_what_they_do_unfused():
    frame = pd.DataFrame([[1.0, 30.0], [3.0, 10.0]])
    assert lb.fuse(lambda d: d / d.sum())(frame).values.tolist() == [[0.25, 0.75], [0.75, 0.25]]
    assert lb.fuse(lambda d: d[0] + d[1])(frame).tolist() == [31, 13]
    assert lb.fuse(lambda s: s - s[0])(series()).tolist() == [-3, 0, 5]
    sums = lb.fuse(lambda x, w: (lb.sum(x * w), lb.sum(w)), strict=True)
    assert sums(field(), xr.DataArray([1.0, 3.0], dims="t")) == (65, 4)


def test_pandas_gets_real_scalars_and_takes_plain_masks():
    captured = pd.DataFrame({"name": ["p", "q", "r"]})

    def summary(x, frame):
        frame["total"] = captured["total"] = lb.sum(x * 2)
        return pd.Series({"first": x[0] + 1}), frame[x > 1], captured.loc[x > 1]

    x = np.array([1.0, 2.0, 4.0])
    actual = lb.fuse(summary)(x, captured.copy())
    assert captured["total"].dtype == np.float64
    for pair in zip(actual, summary(x, captured[["name"]]), strict=True):
        assert_identical(*pair)


def test_each_target_keeps_its_own_mask():
    @lb.fuse
    def both(a, b):
        a += 1
        b += 1

    a, b = np.ma.array([1.0, 2.0], mask=[0, 0]), np.ma.array([1.0, 2.0], mask=[1, 0])
    both(a, b)
    assert (a.tolist(), b.tolist()) == ([2, 3], [None, 3])


def test_a_write_to_a_mask_or_to_the_memory_keeps_its_place():
    def hide(x, mask):
        before = x + 1
        mask[0] = True
        return before, x + 1

    x = masked()
    assert [y.mask[0] for y in lb.fuse(hide)(x, x.mask)] == [False, True]

    def clear(x):
        row = np.asarray(x[0])
        before = x + 1
        row[:] = 0
        return before, x + 1

    assert [y.values[0, 1] for y in lb.fuse(clear)(field())] == [5, 1]


@pytest.mark.parametrize(
    ("step", "x", "cause"),
    [
        (lambda x: x + series()[::-1], series(), "different labels"),
        (lambda x: x + field()[:, :2], field(), "different coordinates"),
        (lambda x: lb.exp(x), pd.Series([1, None], dtype="Float64"), "dtypes"),
        (lambda x: x[0], series(), "labels"),
        (lambda x: x.mean(), masked(), r"\.mean"),
    ],
)
def test_a_refusal_names_its_cause(step, x, cause):
    for transform in lb.fuse(step, strict=True), lb.grad(step):
        with pytest.raises(TypeError, match=cause):
            transform(x)


@pytest.mark.parametrize("make", [series, field, masked])
def test_a_refused_call_takes_back_its_writes(make):
    @lb.fuse
    def step(x):
        x += make()[::-1]
        return lb.grad(lambda x: x.cumsum())(x * 2)

    x = make()
    if make is field:
        x = x[::-1]
    before = x.copy()
    with pytest.raises(TypeError, match="cumsum"):
        step(x)
    assert_identical(x, before)


def test_gradients_have_the_labels_of_their_arguments():
    assert_identical(lb.grad(lambda x: x * x)(series()), 2 * series())
    assert_identical(lb.derivative(lambda x: x * x)(field()), 2 * field())
    w = xr.DataArray([1.0, 3.0], dims="t", name="w")
    dw, dx = lb.grad(lambda w, x: (w * x).sum() + w.sum(), (0, 1))(w, field().T)
    assert_identical(dw, w.copy(data=[15.0, 18.0]))
    assert_identical(dx, field().T.copy(data=[[1.0, 3.0]] * 3))

    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, np.nan]})
    assert lb.grad(lambda d: d.sum() ** 2)(frame).to_dict("list") == {"a": [6, 6], "b": [6, 0]}
    assert_identical(lb.jvp(lambda x: x * x, [series()], [series()])[1], 2 * series() ** 2)
    assert_identical(lb.vjp(lambda x: x * 3, [series()], series())[0], 3 * series())
    for transform in lb.jvp, lb.vjp:
        with pytest.raises(TypeError, match="different labels"):
            transform(lambda x: x * 3, [series()], [series()[::-1]])


def test_a_gradient_may_update_its_own_values():
    def f(x, y):
        total = x * 2
        total += x * y
        return total

    for x, y in (
        (series(), series().rename("y")),
        (field(), field().T.rename("y")),
        ALIGNED["masks"](),
    ):
        assert_identical(lb.value_and_grad(f)(x, y)[0], f(x, y))


def test_masked_terms_add_nothing_to_a_gradient():
    x = masked()
    assert lb.grad(lambda w, x: w * x)(2.0, x) == 9
    assert lb.grad(lambda w, x: w / x)(2.0, x) == pytest.approx(1 / 9)
    assert lb.grad(lambda w, x: np.sqrt(w * x[:2]).sum())(4.0, x) == 0.25
    slope = lb.grad(lambda x: x**2)(x)
    assert slope.tolist() == [2, None, 0, -2, 18]
    assert not np.shares_memory(slope.mask, x.mask)


def test_a_gradient_converts_columns_only_if_nothing_is_lost():
    frame = pd.DataFrame({"n": pd.array([1, 2], "Int64"), "v": np.float32([3, 4])})
    assert_identical(lb.grad(lambda d: d * d)(frame), 2 * frame.astype(float))
    for column in [1, None], [1, 2**53 + 1]:
        with pytest.raises(TypeError, match="dtypes or missing values"):
            lb.grad(lambda d: d * d)(frame.assign(n=pd.array(column, "Int64")))
