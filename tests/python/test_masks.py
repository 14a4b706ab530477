"""Single calls on masked arrays agree with numpy.ma."""

import lastbit as lb
import numpy as np
import pytest
from labelled import FUNCTIONS, assert_identical, writes
from support import assert_same


def sample(**options):
    return np.ma.array([1.0, 4.0, 9.0], mask=[0, 1, 0], **options)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function(name):
    function, arguments = FUNCTIONS[name]
    expected = function(*arguments)
    masks = np.eye(5, dtype=bool)
    masked = [np.ma.array(x, mask=m) if np.ndim(x) else x for x, m in zip(arguments, masks)]  # noqa: B905
    if name == "where":
        mask = np.ma.where(*masked).mask
    else:
        mask = np.any([x.mask for x in masked if np.ndim(x)], axis=0)
    for result in function(*masked), *writes(name, masked, np.ma.array(np.zeros_like(expected))):
        assert_same(result.mask, mask)
        assert_same(result.data[~mask].astype(expected.dtype), expected[~mask])


def test_masks_broadcast_and_are_never_shared_with_an_argument():
    x, y = sample(), np.ma.array([[1.0], [2.0]], mask=[[0], [1]])
    assert_identical(lb.add(x, y), x + y)
    for f in lb.neg, lb.clone, lb.stop_gradient, lambda x: lb.astype(x, float):
        f(x)[:] = np.ma.masked
        f(x)[:] = 0
        assert_identical(x, sample())


def test_results_keep_the_class_fill_value_and_hardness():
    class Readings(np.ma.MaskedArray):
        pass

    x = sample(fill_value=-9, hard_mask=True).view(Readings)
    assert_identical(lb.mul(x, x), x * x)
    assert_identical(lb.mul(np.ones(3), x), np.ones(3) * x)
    assert_identical(lb.less(x, 2), x < 2)
    assert_identical(lb.astype(x, "int8"), x.astype("int8"))
    assert_identical(lb.clone(x), x.copy())
    assert lb.contiguous(x) is x
    assert_identical(lb.contiguous(x[::2]), x[::2].copy())
    assert lb.neg(np.ma.array([1.0])).mask is np.ma.nomask


def test_where_takes_the_mask_of_the_side_that_it_takes():
    x = sample()
    for condition in np.array([True, False, True]), np.array([False, True, True]), x > 2:
        assert_identical(lb.where(condition, x, 0.0), np.ma.where(condition, x, 0.0))


def test_a_value_outside_the_domain_is_nan():
    assert np.isnan(lb.sqrt(-sample())).tolist() == [True, None, True]


def test_the_masked_constant():
    x = sample()
    assert lb.exp(np.ma.masked) is np.ma.masked
    assert_identical(lb.add(x, np.ma.masked), x + np.ma.masked)
    assert lb.where(np.array([1, 1, 0], bool), x, np.ma.masked).tolist() == [1, None, None]
    assert lb.fill_(x, np.ma.masked).mask.all()
    assert_same(x.data, sample().data)
    with pytest.raises(ValueError, match="read-only"):
        lb.zero_(np.ma.masked)


@pytest.mark.parametrize("hard", [False, True])
def test_writes_leave_what_numpy_leaves(hard):
    other = np.ma.array([10.0, 20.0, 30.0], mask=[1, 0, 0])
    for ours, theirs in [
        (lambda x: lb.add_(x, other), lambda x: x.__iadd__(other)),
        (lambda x: lb.mul_(x, 2), lambda x: x.__imul__(2)),
        (lambda x: lb.fill_(x, 5), lambda x: x.__setitem__(..., 5)),
        (lb.zero_, lambda x: x.__setitem__(..., 0)),
        (lambda x: lb.copy(other.data, out=x), lambda x: x.__setitem__(..., other.data)),
        (lambda x: lb.add_(x[:2], other[:2]), lambda x: x[:2].__iadd__(other[:2])),
    ]:
        x, expected = sample(hard_mask=hard), sample(hard_mask=hard)
        ours(x)
        theirs(expected)
        assert_identical(x, expected)
        assert_same(x.data, expected.data)  # under the mask too


def test_out_takes_the_mask_of_the_result():
    out = np.ma.array(np.zeros(3), mask=[1, 0, 0])
    assert lb.sqrt(sample(), out=out) is out
    assert out.tolist() == [1, None, 3]
    assert lb.sqrt(np.ones(3), out=out).tolist() == [1, 1, 1]
    assert lb.sqrt(np.ma.array([4.0]), out=np.zeros(1)) == 2
    with pytest.raises(TypeError, match="must be a masked array"):
        lb.sqrt(sample(), out=np.zeros(3))


def test_a_refused_call_changes_neither_values_nor_mask():
    x = np.ma.array([1, 2, 3], mask=[1, 0, 0])
    with pytest.raises(TypeError):
        lb.add_(x, sample())
    with pytest.raises(ValueError, match=r"^add.*shape"):
        lb.add_(x, np.ma.array([1, 2], mask=[0, 1]))
    assert x.tolist() == [None, 2, 3]


@pytest.mark.parametrize("dtype", ["f4", "i2", "?"])
@pytest.mark.parametrize("keepdims", [False, True])
def test_sum_skips_masked_values(dtype, keepdims):
    values = np.arange(6).reshape(2, 3).astype(dtype)
    for mask in [[1, 0, 1], [1, 0, 0]], True, np.ma.nomask:
        x = np.ma.array(values, mask=mask)
        for axis in None, 0, -1, (0, 1):
            assert_identical(lb.sum(x, axis, keepdims), x.sum(axis, keepdims=keepdims))


def test_sum_skips_no_nan_that_is_not_masked():
    assert lb.sum(np.ma.masked_invalid([1, np.nan, np.inf])) == 1
    assert np.isnan(lb.sum(np.ma.array([1, np.nan], mask=[1, 0])))
    out = np.ma.zeros(3)
    assert lb.sum(sample()[None], 0, out=out) is out
    assert out.tolist() == [1, None, 9]


def test_draws_are_those_of_the_plain_array():
    x = sample()
    assert_identical(lb.normal_like(x, seed=3), x * 0 + lb.normal_like(x.data, seed=3))
    p = np.ma.array([0.0, 1.0, 1.0], mask=[1, 0, 0])
    assert lb.bernoulli(p).tolist() == [None, 1, 1]
    assert lb.bernoulli_(x, p) is x
    assert x.tolist() == [None, None, 1]
