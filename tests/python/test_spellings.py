"""Code written for NumPy, SciPy or PyTorch fuses to the same values, or breaks by name."""

import functools

import lastbit as lb
import numpy as np
import pytest

special = pytest.importorskip("scipy.special")
torch = pytest.importorskip("torch")
F = torch.nn.functional

X, Y, Z = np.random.default_rng(0).uniform(0.1, 0.9, (3, 4, 5))
W = torch.from_numpy(Z)
fuse = functools.partial(lb.fuse, strict=True)
NAMES = [name for name in lb._functions.__all__ if not name.endswith("_")]


def assert_close(fused, expected):
    assert type(fused) is type(expected)
    if isinstance(fused, tuple):
        fused, expected = np.array(fused), np.array(expected)
    assert (fused.dtype, fused.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(np.asarray(fused, float), np.asarray(expected, float), 1e-12, 1e-15)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.filterwarnings("ignore:non-integer arg", "ignore:floating point number truncated")
def test_every_ufunc_is_recorded_rightly_or_refused():
    recorded = set()
    for home in np, special:
        for name, function in vars(home).items():
            if not isinstance(function, np.ufunc):
                continue
            arguments = [X, Y, Z, X, Y, Z, X][: function.nin]
            if "bitwise" in name or name.endswith(("shift", "invert", "ldexp")):
                arguments = [(x * 9).astype(int) for x in arguments]
            try:
                fused = fuse(function)(*arguments)
            except TypeError as error:
                assert function.__name__ in str(error)  # noqa: PT017
            else:
                assert_close(fused, function(*arguments))
                recorded.add(name)
    assert recorded >= {
        n for n in NAMES for home in (np, special) if type(getattr(home, n, 0)) is np.ufunc
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("home", [torch, torch.special, F, torch.Tensor], ids=lambda m: m.__name__)
def test_every_pytorch_function_of_the_same_name(home):
    tensors = [torch.from_numpy(a) for a in (X, Y)]
    checked = 0
    for name in {*NAMES, "psi", "logsigmoid"} - {"equal", "where", "contiguous"}:
        function = getattr(home, name, None)
        for arguments in (tensors[:1], tensors, [tensors[0] + 1, 2]) if function else ():
            try:
                expected = function(*arguments)
            except (TypeError, RuntimeError):
                continue
            if home is torch.Tensor:
                assert_close(
                    fuse(lambda x, *rest, n=name: getattr(x, n)(*rest))(*arguments), expected
                )
            else:
                assert_close(fuse(function)(*arguments), expected)
            checked += 1
            break
    assert checked > 3


NUMPY = [
    lambda x, y: np.where(x > y, x, 0),
    lambda x, y: np.clip(x, 0.3, y) + np.clip(x, a_min=None, a_max=0.5) + x.clip(max=y),
    lambda x, y: np.sum(x, axis=0) + x.sum(1, keepdims=True) + np.add.reduce(y) + y.sum(),
    lambda x, y: np.sum(x, 0, np.float32) > 1,
    lambda x, y: Z * x - Z[0] / y + (x > Z) + Z**y,
    lambda x, y: np.sqrt(2) * x.astype(np.float32),
    lambda x, y: np.multiply(x, 2, out=y) + y,
    lambda x, y: np.round(x * 10) / x.size + np.copy(y).round() + np.ndim(x),
    lambda x, y: (Z > 0.5) & (x > y),
    lambda x, y: np.isclose(x, y, 0.5) ^ np.isclose(a=x, b=y, atol=0.1, equal_nan=True),
    lambda x, y: np.nan_to_num(np.where(x > y, np.nan, np.inf), nan=2, posinf=3) + Z % x + Z // y,
]

TORCH = [
    lambda x, y: torch.add(x, y, alpha=3) + x.sub(other=y, alpha=0.5) + torch.rsub(x, 1),
    lambda x, y: W * x + W / y - W**x + (W - y) + (x > W),
    lambda x, y: ((W > 0.5) & (x > y)) | ((W > 0.2) ^ ~(x > 0.5)),
    lambda x, y: torch.where(x > y, x, 0.0) + x.where(x > 0.5, y) + W.where(x > y, y),
    lambda x, y: torch.clamp(input=x, min=0.3) + x.clamp(max=y) + torch.max(x, y) + x.min(y),
    lambda x, y: torch.div(x, y, rounding_mode=None) + torch.pow(x, exponent=3),
    lambda x, y: torch.atan2(input=x, other=y) + x.atan2(other=y) + torch.logaddexp(x, other=y),
    lambda x, y: F.gelu(x, approximate="tanh") + F.softplus(x, beta=2, threshold=1),
    lambda x, y: F.elu(x - y, 2) + F.leaky_relu(x - y) + F.leaky_relu_(x - y, 0.3) + F.elu_(x - 1),
    lambda x, y: torch.lerp(x, y, 0.3) + x.lerp_(end=y, weight=W) + torch.ldexp(x, other=y),
    lambda x, y: x.isclose(y, atol=0.2) + (x / 0).nan_to_num(0, 5) + W % x + W // y + x.fmod(y),
    lambda x, y: torch.div(x, y, rounding_mode="floor") + x.div(-y, rounding_mode="trunc"),
    lambda x, y: F.softplus(x, 3) + torch.logit(x, eps=0.3) + torch.polygamma(0, y),
    lambda x, y: torch.polygamma(3, x) + y.polygamma(2),
    lambda x, y: F.relu(x - y, inplace=True) + F.silu(y, inplace=True) + y,
    lambda x, y: x.mul_(2).addcmul_(y, y, value=3).addcdiv_(x, y).clamp_(0, 9) + x,
    lambda x, y: torch.exp(x, out=y) + y + x.copy_(W) + torch.sqrt_(x) + y.zero_() + x.fill_(2),
    lambda x, y: x.sum(0) + torch.sum(y, dim=(1,), keepdim=True) + x.sum(1, True) + y.sum(),
    lambda x, y: x.float().to(y.dtype) + (y * 9).long() + y.to(torch.float32).type_as(x),
    lambda x, y: x.detach().clone() * x.size(0) * np.sqrt(2) + np.float32(2) * y,
]


@pytest.mark.parametrize("k", range(len(NUMPY)))
def test_numpy_code(k):
    assert_close(fuse(NUMPY[k])(X.copy(), Y.copy()), NUMPY[k](X.copy(), Y.copy()))


@pytest.mark.parametrize("k", range(len(TORCH)))
def test_pytorch_code(k):
    fused, eager = (f(torch.tensor(X), torch.tensor(Y)) for f in (fuse(TORCH[k]), TORCH[k]))
    assert_close(fused, eager)


def test_polygamma_1_is_trigamma():
    assert torch.equal(fuse(lambda x: x.polygamma(1))(W), lb.trigamma(W))  # PyTorch's has 9 digits


REFUSED_IN_NUMPY = {
    "where": lambda x: x if x > 0 else -x,
    "median": np.median,
    "cumsum": lambda x: x.cumsum(),
    "asarray": np.asarray,
    "matmul": lambda x: x @ x,
    "copy=": lambda x: np.nan_to_num(x, copy=False),
    "maximum.accumulate": np.maximum.accumulate,
    "max": lambda x: x.max(0, initial=0.5),
    "dtype=": lambda x: np.add(x, 1, dtype="float32"),
    "where=": lambda x: np.exp(x, out=np.zeros_like(Z), where=Z > 0.5),
    "initial": lambda x: np.sum(x, initial=1),
    "decimals": lambda x: np.round(x, 2),
    "bitwise_and": lambda x: x & 1,
    "reciprocal": lambda x: np.reciprocal(x.astype(int)),
    "indexing": lambda x: x[x > 0],
    "Python number": float,
    "contiguous": lb.contiguous,
}

REFUSED_IN_PYTORCH = {
    "softmax": lambda x: F.softmax(x.long(), 0),
    "repeat": lambda x: x.repeat(2, 2),
    "equal": lambda x: torch.equal(x, x),
    r"\.equal": lambda x: x.equal(x),
    "median": lambda x: torch.median(x, 0),
    "rounding_mode": lambda x: torch.div(x, 2, rounding_mode="ceil"),
    "decimals": lambda x: x.round(decimals=1),
    "devices": lambda x: x.to("meta"),
    "captured": W.clone().copy_,
    "matmul": lambda x: W @ x,
}


@pytest.mark.parametrize(
    ("name", "f", "x"),
    [pytest.param(*row, X, id=row[0]) for row in REFUSED_IN_NUMPY.items()]
    + [
        pytest.param(*row, torch.tensor(X), id=f"torch {row[0]}")
        for row in REFUSED_IN_PYTORCH.items()
    ],
)
def test_anything_else_is_the_librarys_own_or_refused_by_name(name, f, x):
    with pytest.raises(TypeError, match=name):
        lb.fuse(f, strict=True)(x)
    try:
        expected = f(x)
    except (TypeError, ValueError, RuntimeError) as error:
        with pytest.raises(type(error)):
            lb.fuse(f)(x)
    else:
        fused = lb.fuse(f)(x)
        assert type(fused) is type(expected)
        assert repr(fused) == repr(expected)


def test_a_write_through_detach_is_never_lost():
    double = lb.fuse(lambda x: x.detach().mul_(2))
    counts = torch.arange(3)
    double(counts)
    assert counts.tolist() == [0, 2, 4]
    weights = torch.ones(3, requires_grad=True)
    double(weights)
    assert weights.tolist() == [2, 2, 2]

    x = torch.tensor(X, requires_grad=True)
    lb.fuse(lambda x: x * x.detach().clone().mul_(2))(x).sum().backward()
    assert torch.equal(x.grad, 2 * x.detach())
