"""In a fused function, a library's reduction gives what it gives unfused, errors too."""

import itertools
import warnings

import lastbit as lb
import numpy as np
import pytest
from support import require

torch = require("torch")
F = torch.nn.functional

VALUES = np.random.default_rng(0).integers(0, 4, (2, 3, 4))  # with ties and zeros


def outcome(f, x):
    """A list of each result's type, dtype and values, or the class of an error or a warning."""
    with warnings.catch_warnings(action="error"):
        try:
            y = f(x)
        except Exception as error:
            return type(error)
    results = y if isinstance(y, tuple) else [y]
    return [((type(y), type(r)), r.dtype, np.array(r.tolist(), float)) for r in results]


def is_recorded(f, x, label):
    """Also checks that it is right, if so."""
    ours = outcome(lb.fuse(f, strict=True), x)
    if isinstance(ours, type):
        return False
    theirs = outcome(f, x)
    assert not isinstance(theirs, type), (label, x.dtype, theirs)
    for found, expected in zip(ours, theirs, strict=True):
        assert found[:2] == expected[:2], (label, x.dtype)
        tolerance = 0.02 if "float16" in f"{x.dtype}{found[1]}" else 1e-5
        np.testing.assert_allclose(
            found[2], expected[2], tolerance, tolerance, err_msg=str(label), strict=True
        )
    return True


def calls(axis, keepdims, options):
    for first in None, 1, -1, 3, (0, 2), (1, 1), (), [1], True, 1.0:
        yield (first,), {}
        yield (), {axis: first, keepdims: True}
    for other in True, None:
        yield (1, other), {}
    for each in [{}, *options]:
        yield (), each
        yield (1,), each


NUMPY_FUNCTIONS = """sum prod mean nansum nanmean max min amax amin nanmax nanmin any all
    count_nonzero argmax argmin var std cumsum cumprod"""
NUMPY_UFUNCS = """add.reduce multiply.reduce maximum.reduce minimum.reduce fmax.reduce fmin.reduce
    logical_or.reduce logical_and.reduce logaddexp.reduce add.accumulate multiply.accumulate
    logaddexp.accumulate"""


@pytest.mark.parametrize("name", (NUMPY_FUNCTIONS + " " + NUMPY_UFUNCS).split())
def test_numpys(name):
    function = np
    for part in name.split("."):
        function = getattr(function, part)
    forms = [function]
    if hasattr(np.ndarray, name):
        forms.append(lambda x, *args, **options: getattr(x, name)(*args, **options))
    options = [{"dtype": dtype} for dtype in (np.float32, np.int16, bool)]
    options += [{"ddof": 1}, {"correction": 1.5}, {"ddof": 1, "correction": 1}, {"initial": 9}]
    options += [{"dim": 0}, {"keepdim": True}] * (name != "sum")  # which takes both spellings
    for form, dtype in itertools.product(forms, ["bool", "uint8", "int32", "float32"]):
        x = VALUES.astype(dtype)
        for args, keywords in calls("axis", "keepdims", options):
            is_recorded(lambda x: form(x, *args, **keywords), x, (args, keywords))  # noqa: B023
    for form in forms:
        assert is_recorded(lambda x, form=form: form(x, axis=1), VALUES / 2, "along an axis")
        assert is_recorded(form, VALUES[0, 0] / 2, "of a vector")


TORCH_FUNCTIONS = """sum prod mean nansum nanmean max min amax amin any all count_nonzero argmax
    argmin logsumexp var std var_mean std_mean cumsum cumprod logcumsumexp softmax log_softmax"""


@pytest.mark.parametrize("name", TORCH_FUNCTIONS.split())
def test_pytorchs(name):
    forms = [getattr(home, name) for home in (torch, torch.special, F) if hasattr(home, name)]
    if hasattr(torch.Tensor, name):
        forms.append(lambda x, *args, **options: getattr(x, name)(*args, **options))
    options = [{"dtype": dtype} for dtype in (torch.float64, torch.int16, torch.bool, np.float32)]
    options += [{"unbiased": False}, {"correction": 0.5}, {"correction": None}, {"ddof": 1}]
    options += [{"unbiased": True, "correction": 0}, {"axis": 0}]
    options += [{"keepdims": True}] * (name != "sum")
    dtypes = [torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float32]
    for form, dtype in itertools.product(forms, dtypes):
        x = torch.tensor(VALUES).to(dtype)
        for args, keywords in calls("dim", "keepdim", options):
            is_recorded(lambda x: form(x, *args, **keywords), x, (args, keywords))  # noqa: B023
    for form in forms:
        x = torch.tensor(VALUES / 2, requires_grad=True)
        assert is_recorded(lambda x, form=form: form(x, dim=1), x, "along an axis")
        results = [f(x, 1) for f in (form, lb.fuse(form, strict=True))]
        results = [y[0] if isinstance(y, tuple) else y for y in results]
        if results[0].requires_grad and "std" not in name:  # whose slope at 0 PyTorch sets to 0
            torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in results))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_pytorchs_norms(dtype):
    x, w = torch.tensor(VALUES / 1000).to(dtype), torch.linspace(1, 2, 4).to(dtype)
    for f in [
        lambda x: F.layer_norm(x, (4,), w, w),
        lambda x: F.layer_norm(x, [3, 4], eps=0.1),
        lambda x: torch.layer_norm(x, x.shape[2:], bias=w),
        lambda x: F.rms_norm(x, (4,), w),
        lambda x: F.rms_norm(x, (3, 4), eps=1e-6),
        torch.nn.LayerNorm(4, dtype=dtype),
        torch.nn.RMSNorm(4, dtype=dtype),
        torch.nn.LogSoftmax(1),
    ]:
        assert is_recorded(lambda x, f=f: f(x), x, f)
    for f in [
        lambda x: F.layer_norm(x, (3,)),
        lambda x: F.layer_norm(x, (3, 4), w),
        lambda x: F.rms_norm(x, (4,), w.half()),
        lambda x: F.rms_norm(x, ()),
    ]:
        assert not is_recorded(f, x, f)


def test_special_values_of_an_extreme_and_its_place():
    x = torch.tensor([[-torch.inf] * 3, [1, torch.nan, torch.nan], [-0.0, 0, -1]])
    ours = lb.fuse(lambda x: x.max(1), strict=True)(x)
    assert repr(ours) == repr(x.max(1))
    assert lb.grad(lambda x: x.max(1).values)(x)[::2].tolist() == [[1, 0, 0]] * 2


def test_warnings_out_and_autocast_are_the_librarys():
    for f, x in [
        (np.mean, np.ones(0)),
        (lambda x: x.var(ddof=2), np.ones(2)),
        (np.max, np.ones(0)),
        (torch.std, torch.ones(1)),
        (lambda x: x.max(0), torch.ones(0)),
        (lambda x: np.max(x, 0, out=np.empty((2, 2))), np.ones((2, 2))),
    ]:
        assert isinstance(outcome(f, x), type)
        assert outcome(lb.fuse(f), x) is outcome(f, x)
    assert is_recorded(lambda x: np.max(x, 0, out=x[0]), np.ones((2, 2)), "out")
    x = np.full(3, 1e20, np.float32)
    assert lb.fuse(lambda x: np.prod(x, out=np.empty(())))(x) == np.prod(x, dtype=float)
    with torch.autocast("cpu"):
        x = torch.ones(3, dtype=torch.bfloat16)
        assert lb.fuse(torch.prod)(x).dtype == torch.prod(x).dtype
