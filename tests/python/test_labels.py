"""Single calls on pandas and xarray objects agree with those libraries' own."""

import itertools
import operator

import lastbit as lb
import numpy as np
import pytest
from labelled import FUNCTIONS, assert_identical, writes
from support import assert_same

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")
pytest.importorskip("pyarrow")

STAMP = 1_700_000_000_123_456_789  # float64 cannot hold it
NAN = float("nan")
ARITHMETIC = {lb.add: operator.add, lb.mul: operator.mul, lb.div: operator.truediv}


def series(values, labels=None, **options):
    return pd.Series(values, None if labels is None else list(labels), **options)


def mixed():
    frame = pd.DataFrame(
        {
            "t": [STAMP, -3, 5],
            "v": np.array([-1.5, NAN, 2], "f4"),
            "n": pd.array([STAMP, None, -1], "Int64"),
            "a": pd.array([None, -2.0, 8.0], "float32[pyarrow]"),
        },
        index=pd.Index(list("xyx"), name="row"),
    )
    frame.attrs = {"unit": "m"}
    return frame


def nullable(x, storage):
    return pd.Series(x, list("vwxyz"), name="s").convert_dtypes(dtype_backend=storage)


WRAPPERS = {
    "Series": lambda x: pd.Series(x, list("vwxyz"), name="s"),
    "nullable": lambda x: nullable(x, "numpy_nullable"),
    "Arrow": lambda x: nullable(x, "pyarrow"),
    "DataFrame": lambda x: pd.DataFrame({"a": x, "b": x}, list("vwxyz")),
    "DataArray": lambda x: xr.DataArray(x, {"t": range(5)}, name="s"),
    "Dataset": lambda x: xr.Dataset({"a": ("t", x.copy()), "b": ("t", x.copy())}),
    "Variable": lambda x: xr.Variable("t", x),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_every_function(kind):
    wrap = WRAPPERS[kind]
    for name, (function, arguments) in FUNCTIONS.items():
        expected = wrap(function(*arguments))
        if "nullable" in kind or "Arrow" in kind:
            dtype = wrap(np.full(5, 0.5)).dtype
            expected = expected if name == "less" else expected.astype(dtype)
        labelled = [wrap(x.copy()) if np.ndim(x) else x for x in arguments]
        assert_identical(function(*labelled), expected)
        for result in writes(name, labelled, lb.zero_(expected.copy(deep=True))):
            assert_identical(result, expected)


def levels(*names):
    return pd.MultiIndex.from_product(
        [{"i": [2, 1], "k": ["p", "q"]}[x] for x in names], names=names
    )


def pairs():
    a = series([1.0, 4.0, 9.0], "zxy", name="a")
    b = series([10, 20], "xw", name="b")
    b.attrs = {"unit": "s"}
    frame = pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], [7, 5], ["y", "x"])
    nested = pd.Series([1.0, 2.0, 3.0, 4.0], levels("i", "k"))
    return [
        *[(a, y) for y in (3, a, b, a[::-1], np.arange(3), [1, 2, 3], pd.Index([1, 2, 3]))],
        (a.astype("f4"), np.float64(2)),
        (a, np.ma.array([1, 2, 3], mask=[0, 1, 0])),
        (series([1, 2, 3], "aab"), series([10, 20, 30], "baa")),
        (series([1, 2, 3], "aab"), series([10, 20, 30], "aab")),
        (nested, pd.Series([10.0, 20.0], pd.Index(["q", "p"], name="k"))),
        (nested, pd.Series([5.0, 6.0, 7.0, 8.0], levels("k", "i"))),
        (pd.Index([1, 2], name="i"), pd.Index([1.5, 2], name="i")),
        (pd.Index([1, None], dtype="Int8", name="i"), 3),
        *[(frame, y) for y in (2, a, b, frame.iloc[::-1, :1], np.array([[1], [2]]), [1, 2])],
        (frame.set_axis(["x", "x"], axis=1).astype({"x": "i1"}), 2),
        (frame.iloc[:0], 2),
        (frame.iloc[:, :0], 2),
        *[(mixed(), y) for y in (2, mixed(), np.ones((3, 4), "i1"), np.ones((3, 1), "i1"))],
        (mixed(), series([1, 2, 3, 4], "tvna", dtype="i1")),
        (b.astype("Int64"), a),
        (a.astype("Float32"), a.astype("float32[pyarrow]")),
    ]


@pytest.mark.parametrize("place", range(len(pairs())))
def test_pandas_arithmetic(place):
    x, y = pairs()[place]
    for ours, theirs in ARITHMETIC.items():
        if ours is lb.div and x.shape == (3, 4):
            continue  # Arrow and NumPy differ on the dtype of a quotient of integers
        assert_identical(ours(x, y), theirs(x, y))
        if not np.ma.isMaskedArray(y) and not isinstance(y, np.generic):
            assert_identical(ours(y, x), theirs(y, x))


def test_three_arguments_align_as_two_steps_do():
    a, b, c = series([1.0, 2.0], "ab"), series([3.0, 4.0, 5.0], "bbc"), series([6.0, 7.0], "db")
    frame = pd.DataFrame([[1.0, 2.0]], columns=["b", "e"])
    for x, y, z in *itertools.permutations([a, b, c]), *itertools.permutations([a, frame, c]):
        assert_identical(lb.fma(x, y, z), x * y + z)


def test_each_column_has_its_own_dtype():
    frame = mixed()
    assert_identical(lb.abs(frame), abs(frame))
    assert_identical(lb.less(frame, 2), frame < 2)
    assert lb.exp(frame).dtypes.tolist() == ["float64", "float32", "Float64", "float32[pyarrow]"]
    for copy in lb.clone, lb.copy, lb.contiguous, lb.stop_gradient:
        assert_identical(copy(frame), frame)
    assert lb.abs_(frame) is frame
    assert_identical(frame, abs(mixed()))


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]"])
def test_logic_is_kleenes(dtype):
    x, y = (
        series(v, dtype=dtype)
        for v in zip(*itertools.product([True, False, None], repeat=2), strict=True)
    )
    assert_identical(lb.logical_and(x, y), x & y)
    assert_identical(lb.logical_or(x, y), x | y)
    assert_identical(lb.logical_xor(x, y), x ^ y)
    assert_identical(lb.logical_not(x), ~x)
    assert_identical(lb.logical_or(x, True), x | True)


def test_a_bool_that_alignment_lacks_is_na():
    x, y = series([True, False], "ab"), series([True], "c")
    assert_identical(lb.logical_and(x, y), x.astype("boolean") & y.astype("boolean"))


@pytest.mark.parametrize("dtype", ["Float64", "float64[pyarrow]"])
def test_na(dtype):
    x = series([-1, None, 0, 1, None], dtype=dtype, name="x")
    y = series([None, 0, None, None, 2], dtype=dtype, name="y")
    with np.errstate(all="ignore"):
        assert_identical(lb.sqrt(x), np.sqrt(x))
    assert_identical(lb.pow(x, y), x**y)
    assert_identical(lb.where(y == 2, x, y), x.where((y == 2).fillna(False), y))
    assert_identical(lb.where(x >= 0, x, 7), x.where((x >= 0).fillna(False), 7))
    for wanted in (
        "float32",
        "Float32",
        "Int8",
        pd.ArrowDtype(x.convert_dtypes(dtype_backend="pyarrow").dtype.pyarrow_dtype),
    ):
        assert_identical(lb.astype(x, wanted), x.astype(wanted))
    with pytest.raises(ValueError, match="NA, which int64 cannot hold"):
        lb.astype(x, "int64")
    plain = x.astype(float)
    assert_identical(lb.astype(plain, "Int8"), plain.astype("Int8"))
    assert_identical(lb.add_(plain, y), (x + y).astype(float).rename("x"))
    assert_identical(lb.fill_(y, x), x.rename("y"))
    assert lb.zero_(x).tolist() == [0] * 5


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical([1, 2]),
        pd.to_datetime(["2020", "2021"]),
        ["p", "q"],
        np.array([1, 2], object),
    ],
    ids=["category", "datetime", "str", "object"],
)
def test_a_column_of_another_dtype_is_named(column):
    frame = pd.DataFrame({"v": [-1.0, 2.0], "when": column})
    for f in lb.abs, lb.abs_, lb.sum, lb.uniform_like, lb.clone:
        for x in frame, frame["when"]:
            with pytest.raises(TypeError, match=r"'when'.* not a supported dtype"):
                f(x)
    assert frame["v"][0] == -1


def test_a_write_never_changes_a_dtype():
    frame = mixed()[["v", "t"]]
    with pytest.raises(TypeError, match="column 't'"):
        lb.exp_(frame)
    assert_identical(frame, mixed()[["v", "t"]])
    whole = series([1, 2])
    with pytest.raises(ValueError, match="NA"):
        lb.add_(whole, series([1, None], dtype="Int64"))
    with pytest.raises(TypeError, match="int64"):
        lb.add_(whole, whole[:1])
    assert_identical(whole, series([1, 2]))
    narrow = series([1, 2], dtype="f4")
    assert_identical(lb.add_(narrow, series([0.5, 0.5])), series([1.5, 2.5], dtype="f4"))
    sparse = series([0, -2], dtype="Sparse[int64]")
    assert_identical(lb.abs_(sparse.copy()), abs(sparse))


def test_a_write_changes_no_other_object():
    values = np.array([[-1.0, -2.0], [-3.0, -4.0]])
    for frame in pd.DataFrame(values, copy=False), mixed():
        before = frame.copy()
        column, view, array = frame.iloc[:, 0], frame[:], frame.to_numpy()
        lb.abs_(frame.iloc[:, 0])
        for result in lb.contiguous(frame[:]), lb.stop_gradient(frame), lb.clone(frame):
            result.iloc[0, 0] = 0
        assert_identical(frame, before)
        lb.abs_(frame)
        assert_identical(frame, abs(before))
        assert_identical(view, before)
        assert_identical(column, before.iloc[:, 0])
        assert array[1, 0] == -3
        frame.iloc[0, 0] = 7


def test_in_place_calls_align_as_the_operators_do():
    for place in 1, 2, 3, 11, 12, 18:
        x, y = pairs()[place]
        expected = x.copy()
        expected += y
        assert_identical(lb.add_(x, y), expected)


def test_out():
    a = series([1.0, 4.0], "ab")
    with pytest.raises(ValueError, match="labels"):
        lb.sqrt(a, out=a[::-1].copy())
    with pytest.raises(ValueError, match="labels"):
        lb.fill_(a, a[:1])
    with pytest.raises(ValueError, match="read-only"):
        lb.abs_(a.index)
    assert_identical(lb.sqrt(np.array([1, 4]), out=a * 0), np.sqrt(a))
    assert_same(lb.sqrt(a, out=np.empty(2)), np.array([1.0, 2.0]))
    assert lb.copy(mixed()[["t", "v"]], out=np.empty((3, 2), int))[0].tolist() == [STAMP, -1]
    assert_same(lb.add_(np.ones(2), series([1, None], dtype="Int8")), np.array([2, NAN]))


def test_an_array_cannot_outgrow_the_labels():
    with pytest.raises(ValueError, match=r"shape \(2, 2\).*Series"):
        lb.add(series([1.0, 2.0]), np.ones((2, 2)))


def test_subclasses_and_flags():
    class Prices(pd.Series):
        @property
        def _constructor(self):
            return Prices

    x = Prices([1.0, 4.0]).set_flags(allows_duplicate_labels=False)
    assert_identical(lb.sqrt(x), np.sqrt(x))


def test_pandas_sum():
    small = mixed().assign(t=[1, 2, 3], n=pd.array([1, None, 3], "Int64"))
    small = small.astype({"a": "float64[pyarrow]"})
    for frame in small[["v"]], small[["t", "v"]], small[["t", "n"]], small[["v", "a"]], small[[]]:
        for axis in 0, 1, "index", "columns":
            assert_identical(lb.sum(frame, axis), frame.sum(axis=axis))
        assert lb.sum(frame) == lb.sum(frame, (1, 0)) == frame.sum().sum()
        assert lb.sum(frame, -1, keepdims=True).shape == (3, 1)
        assert lb.sum(frame, 0, keepdims=True).shape == (1, frame.shape[1])
    for _, column in mixed().items():
        assert lb.sum(column) == lb.sum(column, "index") == column.sum()
    out = series([0.0, 0.0], "tv")
    assert lb.sum(small[["t", "v"]], 0, out=out).tolist() == [6, 0.5]
    with pytest.raises(TypeError, match="axis"):
        lb.sum(small, "row")


def test_draws_on_a_frame_are_those_of_its_matrix():
    frame = mixed()
    draws = lb.uniform_like(frame, seed=5, offset=2**64 - 2)
    assert draws.dtypes.tolist() == ["float64", "float32", "Float64", "float32[pyarrow]"]
    assert draws.index.equals(frame.index)
    for k, dtype in enumerate(["f8", "f4", "f8", "f4"]):
        expected = lb.uniform_like(np.empty((3, 4), dtype), seed=5, offset=2**64 - 2)[:, k]
        column = draws.iloc[:, k]
        assert_same(column.dropna().to_numpy(dtype), expected[column.notna()])
    assert draws.isna().sum().tolist() == [0, 0, 1, 1]
    x, p = series([5, 5, 5], "abc", name="x"), series([1.0, 0.0, 1.0, 1.0], "cbad")
    assert_identical(lb.bernoulli_like(x, p), series([1, 0, 1], "abc", name="x"))
    assert_identical(lb.bernoulli(p), p)
    assert lb.bernoulli_(x, p) is x
    assert x.tolist() == [1, 0, 1]


def field():
    coords = {"t": [0, 1, 2], "s": [5, 6, 7], "height": 2}
    values = np.arange(9.0).reshape(3, 3)
    return xr.DataArray(values, coords, ("t", "s"), name="a", attrs={"unit": "m"})


def dataset():
    return xr.Dataset({"a": field(), "n": ("t", [STAMP, -2, 3])}, attrs={"title": "d"})


def test_xarray_arithmetic():
    a = field()
    b = xr.DataArray([10.0, 20.0], {"t": [2, 1]}, name="b", attrs={"unit": "s"})
    others = 2, a.T, b, a[0], a[:, 0], a.variable.T, np.arange(3), dataset(), a.chunk(t=2)
    for join in "inner", "outer":
        with xr.set_options(arithmetic_join=join):
            for x, y in itertools.product([a, a[0], dataset()], others):
                assert_identical(lb.add(x, y), np.add(x, y))
                assert_identical(lb.mul(y, x), np.multiply(y, x))
            assert lb.add(dataset(), dataset()[["a"]]).equals(dataset() + dataset()[["a"]])
    assert_identical(lb.add(a.variable[0], a.variable[:, 0]), a.variable[0] + a.variable[:, 0])
    condition = (a > 3).rename("c").drop_attrs()
    for x in a.T, dataset()[["a"]], 1.0:
        assert_identical(lb.where(condition, x, 0.0), xr.where(condition, x, 0.0))
    for x in a, dataset(), a.variable, a.chunk():
        assert_identical(lb.astype(x, "float32"), x.astype("float32"))
        for copy in lb.clone, lb.contiguous, lb.stop_gradient:
            assert_identical(copy(x), x)


def test_xarray_writes():
    for y in 1, field().T, field()[:, 0].drop_vars("s"), field().variable.T, field().chunk():
        for x in field(), field().T, field().chunk():
            expected = x.compute().copy(data=(x + y).values)
            assert lb.add_(x, y) is x
            assert_identical(x, expected)
    x = field()
    lb.zero_(x[0])
    assert x.values[0].tolist() == [0, 0, 0]
    assert_identical(lb.sqrt(field(), out=field().T), np.sqrt(field()).T)
    assert_same(lb.neg(field(), out=np.empty((3, 3))), -field().values)
    assert_identical(lb.abs_(dataset()), abs(dataset()))


def test_writing_to_a_lazy_array_changes_no_other():
    lazy = field().chunk().persist()
    lb.zero_(lazy.copy(deep=False))
    assert_same(lazy.values, field().values)


def test_refused_xarray_writes_change_nothing():
    x, data = field(), dataset()
    for other in x[::-1], x[:2], x.expand_dims(z=2), xr.DataArray([1.0], dims="t"):
        with pytest.raises(ValueError, match=r"^add"):
            lb.add_(x, other)
    with pytest.raises(ValueError, match="index coordinate"):
        lb.neg_(x.t)
    with pytest.raises(TypeError, match="Dataset"):
        lb.add_(x, data)
    with pytest.raises(TypeError, match="int64"):
        lb.exp_(data)
    with pytest.raises(TypeError, match="variable 'when'"):
        lb.abs_(data.assign(when=("t", pd.date_range("2020", periods=3))))
    assert_identical(x, field())
    assert_identical(data, dataset())


@pytest.mark.parametrize("keepdims", [False, True])
def test_xarray_sum(keepdims):
    a = field().where(field() != 4)
    data = dataset().assign(a=a, word=("t", list("pqr")))
    for x in a, a.variable, a.chunk(t=2), data:
        for dim in None, "t", ["s"], ("s", "t"):
            assert_identical(lb.sum(x, dim, keepdims), x.sum(dim, keepdims=keepdims))
    assert_identical(lb.sum(a, -1, keepdims), a.sum("s", keepdims=keepdims))
    with pytest.raises(ValueError, match="dimensions are"):
        lb.sum(a, "time")


def test_xarray_draws():
    a = field()
    for x in a, a.T, a.chunk(t=2):
        assert_identical(
            lb.normal_like(x, seed=1).compute(), x.copy(data=lb.normal_like(x.values, seed=1))
        )
    p = xr.DataArray([0.0, 1.0, 1.0], {"t": a.t.values})
    assert lb.bernoulli_like(a, p).values[:, 0].tolist() == [0, 1, 1]
    assert lb.bernoulli_(a, p).values[:, 2].tolist() == [0, 1, 1]
    with pytest.raises(TypeError, match="share their draws"):
        lb.uniform_like(dataset(), seed=1)
