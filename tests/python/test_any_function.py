"""Lines as NumPy's and PyTorch's users write them: none is refused, and none gives other results.

x and y are matrices, v is a row, k has indices, m is a mask, and G is a global matrix.
"""

import copy
import functools
import math
import warnings

import lastbit as lb
import numpy as np
import pytest
from support import require

NUMPY = """
G[k]
G[k, k]
G[m]
G[:, k]
G[k[0]]
G[k+0]*x
G[np.argmax(x, 0)]
G[x>.5].sum()
H=G.copy(); H[m]=0; H
H=np.zeros((4, 6)); H[:]=x*2; H
H=np.zeros((4, 6)); H[1]=v*2; H[2, 3]=x.sum(); H
H=np.zeros((4, 6)); H+=x; H*=y; H
H=np.zeros((4, 6)); H[np.arange(4), k]=1; H*x
H=np.zeros_like(x); H[m]=x[m]; H[~m]=y[~m]**2; H
x[np.arange(4), k]
x[np.arange(4), k]-=1; x
x[k]=y; x
x[m]*=2; x
np.array([x.sum(), y.sum()])
np.array([x, y])*2
np.asarray(x)*2
np.array(x, dtype=np.float32)+1
np.asanyarray(x)+np.ascontiguousarray(y.T).T
np.atleast_2d(v)*x
np.linalg.norm(x-y, axis=1)
np.linalg.norm(v)
np.linalg.solve(x@x.T+np.eye(4), y)
np.einsum('ij, ij->i', x, y)
np.tensordot(x, y, 2)
np.vdot(v, v)+np.vecdot(x, y)
np.trace(x)+np.diag(x)
np.triu(x)+np.tril(y)
np.tile(v, (4, 1))+np.repeat(v[None], 4, 0)
np.pad(x, 1)
np.gradient(v)
np.interp(x, np.sort(v), v)
np.searchsorted(np.sort(v), x)
np.histogram(x)
np.bincount(k, x[:, 0])
np.unique(k, return_counts=True)
np.nonzero(m)
np.where(m)
np.argsort(x)
np.percentile(x, 30)
np.cov(x)
np.polyval([1, 2, 3], x)
np.polynomial.Polynomial([1, 2, 3])(x)
np.piecewise(x, [x<.5, x>=.5], [np.exp, np.log])
np.select([x<.3, x<.6], [x, y], 0)
np.vectorize(math.exp)(x)
np.apply_along_axis(np.sum, 0, x)
np.fft.rfft(x*2)
(x+1j*y).conj()
np.abs(np.exp(1j*x))
np.angle(x)
x.real+x.imag
np.deg2rad(x)+np.degrees(y)+np.radians(x)+np.rad2deg(x)
np.heaviside(x-.5, .5)+np.cbrt(x)+np.sinc(x)+np.float_power(x, 2)
np.modf(x*9)+np.frexp(x)
np.round(x, 2)
np.rint(k * 2), np.copy(x.sum())
np.ptp(x, axis=0)
np.nanstd(x)+np.nanmedian(x)
np.average(x, axis=1, weights=v)
np.allclose(x, y), np.array_equal(x, x)
np.isscalar(x.sum()), np.ndim(x), np.iterable(x), np.isscalar(x)
isinstance(x.sum(), float), isinstance(x.sum(), np.floating)
type(x) is np.ndarray
math.sqrt(x.sum())+math.floor(x.sum())+math.ceil(y.sum())
max(x.sum(), y.sum())+min(v)+sum(v)
sorted(v)
list(reversed(v))
list(zip(v, k))
[1, 2, 3, 4][k[0]]
{0:1, 1:2, 2:3}[k[0]]
k[0] in {2, 3}
len({k[0], k[0]})
f"{x.sum():.3f}", str(v), repr(k)
x.tolist(), x.item(0), x.tobytes()
x.view(np.int64)
x.flat[3], x.flags.c_contiguous, x.base is None
x.shape=(6, 4); x*2
z=x*2; z.shape=(6, 4); z+1
z=x*2; z.sort(); z+1
z=x*2; z.flat[0]=3; z+1
z=x*2; np.fill_diagonal(z, 0); z+1
z=x*2; np.add.at(z, k, 1); z+1
z=x*2; np.random.shuffle(z); z+1
np.exp(x, where=m, out=y)
np.add(x, y, dtype=np.float32)
np.sum(x, where=m)
np.sum(x, dtype=np.float32)
np.random.normal(x, y)
np.random.default_rng(0).normal(x, y)+np.random.default_rng(0).poisson(x*5)
np.random.default_rng(0).choice(6, p=v/v.sum())
np.random.default_rng(0).permutation(v)
np.zeros(k[0])+1
np.arange(k[0]), np.linspace(v[0], v[1], 3)
np.full((2, 2), x.sum())
np.full_like(x, y.sum())
np.eye(4)[k]
np.r_[v, 0, v], np.c_[v, v]
np.append(v, 0), np.insert(v, 0, 1), np.delete(v, 0)
np.meshgrid(v, v)
np.broadcast_arrays(x, v)
np.broadcast(x, v).shape
np.subtract.outer(v, v)
np.maximum.accumulate(v)
np.convolve(v, v)
np.cross(x[:, :3], y[:, :3])
np.lib.stride_tricks.sliding_window_view(v*2, 3).mean(1)
np.fliplr(x)+np.flipud(y)
np.hsplit(x, 2)+np.vsplit(y, 2)+[np.dstack([x, y])]
np.float32(x.sum())*2, np.float64(x), np.int64(k[0])
np.finfo(x.dtype).eps*x
np.ma.masked_array(x, m).sum()
memoryview(x).shape
np.frombuffer(x)
np.from_dlpack(x*2)
torch.from_numpy(x*2)+1
torch.tensor(x*2)+torch.as_tensor(y)
scipy.stats.norm.logpdf(x, y, 2)
scipy.stats.gamma(2).cdf(x)
sp.logsumexp(x, 1), sp.softmax(x)
sp.comb(k+3, 2), sp.factorial(k)
scipy.linalg.cho_solve(scipy.linalg.cho_factor(x@x.T), y)
scipy.linalg.blas.ddot(v*2, v)
scipy.signal.lfilter([1], [1, .5], v*2)
scipy.ndimage.gaussian_filter(x*2, 1)
scipy.sparse.csr_array(G)@(v*2)
(x.T*2)@scipy.sparse.csr_array(G)
scipy.interpolate.CubicSpline(np.arange(6), v*2)(x)
scipy.optimize.brentq(lambda t:(v*t).sum()-1, 0, 9)
scipy.optimize.minimize(lambda t:((v-t)**2).sum(), np.zeros(6)).x
copy.deepcopy({'a':x})['a']+1
x.astype(int)//2+k[:, None]%3
x.astype(object)[0, 0], x.astype(str)
x.dot(y.T), x.T@y, v@v, x@v
functools.reduce(np.maximum, [x, y, .5])
np.mean([x, y], axis=0)
np.sum([x.sum(), y.sum()])
np.max([x, y], 0)
np.clip(x, None, y), x.clip(min=.5)
x.cumsum(), x.std(ddof=1), x.argmax(), x.round(1)
x**-1, 2**x, x**3, k**2, x**y, pow(x, 2)
np.stack([x.sum(), y.sum()])
np.hstack([v, 1.0]), np.concatenate([[0], v]), np.concatenate((x, y), axis=None)
np.isin(k, [1, 2]), np.isneginf(x), np.isreal(x)
np.testing.assert_allclose(x*2, x+x)
"""
TORCH = """
G[k]
G[k+0]
G[k, k]
G[m]
G[x>.5]
G[:, k]
G[k[0]]
G[k[:2]]
G[torch.stack([k, k])]
H=G.clone(); H[k[:2]]=0; H
H=G.clone(); H[m]=0; H
H=torch.zeros(4, 6); H[:]=x*2; H
H=torch.zeros(4, 6); H[1]=v*2; H[2, 3]=x.sum(); H
H=torch.zeros(4, 6); H+=x; H.mul_(y); H
H=torch.zeros(4, 6); H.scatter_(1, k[:, None], 1.); H*x
H=torch.zeros(4, 6); H.index_add_(0, k, x); H*y
x[torch.arange(4), k]
z=x*1; z[m]=y[m]; z
torch.tensor([x.sum(), y.sum()])
torch.as_tensor(x)*2
torch.asarray(x, requires_grad=x.requires_grad)*2
x.new_tensor([1, 2])+x.sum()
torch.zeros(x.shape, dtype=x.dtype, device=x.device)+x
torch.zeros(k[0]), torch.arange(k[0]), torch.full((2,), x.sum().item())
torch.linspace(v[0], v[1], 3)
torch.einsum('ij, ij->i', x, y)
torch.einsum('ij, ij->i', [x, y])
F.normalize(x), F.cosine_similarity(x, y)
F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y), F.huber_loss(x, y)
F.cross_entropy(x, k), F.nll_loss(x.log_softmax(1), k)
F.one_hot(k, 6)*x
F.dropout(x, .5, False)*2
F.pad(x, (1, 1))
F.layer_norm(x, (6,)), F.softmax(x, -1), F.softmax(x, dim=-1, dtype=torch.float32)
F.scaled_dot_product_attention(x[None], y[None], y[None])
F.conv1d(x[None], y[:, :3][None]), F.max_pool1d(x, 2), F.interpolate(x[None], scale_factor=2)
nn.Sequential(nn.Linear(6, 3), nn.ReLU(), nn.LayerNorm(3))(x*2)
nn.BatchNorm1d(6)(x*2)
nn.LSTM(6, 3)(x*2)
nn.GRUCell(6, 3)(x*2)
nn.MultiheadAttention(6, 2)(x, y, y)
nn.TransformerEncoderLayer(6, 2, 8, 0.)(x*2)
nn.Embedding(5, 3)(k)*2
nn.Parameter(x*2).data+1
nn.utils.rnn.pad_sequence([x, y[:2]])
nn.utils.parameters_to_vector([x, y])
x.topk(2), x.sort(), x.max(1), x.median(), k.unique()
x.max(1).values+x.min(dim=1)[0]
torch.max(x, y), torch.min(x), torch.where(m, x, 0.), torch.where(m)
x.T.softmax(1).stride(), x.T.cumsum(0).stride(), F.layer_norm(x.T, (4,)).stride()
x.triu(), torch.tril(x), x.diag(), x.repeat(2, 1), x.repeat_interleave(2, 0), x.tile(2)
x.to(x.device), x.to(y), x.cpu(), x.to('cpu', torch.float64), x.to(device=x.device, dtype=x.dtype)
x.type_as(y), x.type(torch.float64), x.type()
x.data*2, x.detach().numpy()
z=(x*2).detach().requires_grad_(); torch.autograd.grad((z*z).sum(), z)
z=(x*2).detach(); z.requires_grad=True; (z*z).sum().backward(); z.grad
torch.func.grad(lambda t:(t*t).sum())(x*2)
torch.autograd.functional.jacobian(torch.exp, v*2)
torch.is_tensor(x), isinstance(x*2, torch.Tensor), torch.is_floating_point(x), torch.numel(x)
torch.result_type(x, k), torch.finfo(x.dtype).eps
torch.rand_like(x)+torch.randn_like(x)+torch.bernoulli(x.detach())
torch.normal(x, y), torch.multinomial(x, 1)
torch.distributions.Normal(x, y).rsample()
torch.distributions.Dirichlet(x).log_prob(y/y.sum(1, True))
torch.distributions.MultivariateNormal(v, torch.eye(6)).log_prob(x)
torch.distributions.Bernoulli(logits=x).log_prob(m.float())
torch.distributions.Gamma(x, y).rsample()
torch.complex(x, y).abs(), torch.fft.rfft(x), torch.polar(x, y)
torch.linalg.solve(x@x.T+torch.eye(4), y), torch.cdist(x, y)
torch.addmm(x, x@x.T, y), torch.bmm(x[None], y.T[None])
torch._foreach_mul([x, y], 2)
z=[x*1, y*1]; torch._foreach_add_(z, 1); z
torch.ops.aten.add(x, y), torch.ops.aten.exp.default(x)
torch.allclose(x, y), torch.equal(x, x), x.tolist(), x.sum().item(), len(x), bool(m.any())
x.to_sparse().to_dense()
x%.3, x.detach()//.3, k%2, k//2, k<<1, ~m, m&m, -x, 2**x, x**3, 1/x
x.std(), x.var(1, unbiased=False), torch.std_mean(x), torch.aminmax(x.detach()), x.logsumexp(1)
x.clamp(min=.3), x.clamp_min(.2), x.rsqrt(), x.sigmoid(), x.sgn(), x.frac(), x.square(), x.neg()
x.masked_fill(m, -math.inf).softmax(-1), x.masked_select(m)
list(reversed(v)), [a for a in x], sum(x)
np.asarray(x.detach()*2)+1, np.exp(x.detach())
copy.deepcopy(x.detach())
z=x*2; z.foo=3; z.foo
torch.searchsorted(v.sort()[0], x), torch.bucketize(x, v.sort()[0]), torch.bincount(k)
torch.nn.init.normal_(x.detach()*2)
torch.testing.assert_close(x*2, x+x)
"""


def arrays():
    rng = np.random.default_rng(0)
    x, y, table = rng.uniform(0.1, 0.9, (3, 4, 6))
    return x, y, rng.uniform(0.1, 0.9, 6), np.array([2, 0, 3, 1]), x > 0.5, table


def function_of(line, **names):
    *statements, result = line.split("; ")
    names |= {"np": np, "copy": copy, "functools": functools, "math": math}
    exec(f"def f(x, y, v, k, m): {'; '.join([*statements, f'return {result}'])}", names)
    return names["f"]


def outcome(f, arguments):
    """The results, the arguments afterwards, and the warnings."""
    np.random.seed(0)  # noqa: NPY002
    with warnings.catch_warnings(record=True, action="always") as caught:
        leaves = lb._core.leaves_of((f(*arguments), arguments))
    return leaves, {str(each.message) for each in caught}


def assert_alike(found, expected, assert_close):
    assert found[1] <= expected[1]
    for a, b in zip(found[0], expected[0], strict=True):
        assert type(a) is type(b)
        if "float" in str(getattr(b, "dtype", type(b))) or "complex" in str(
            getattr(b, "dtype", "")
        ):
            assert_close(a, b)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("line", NUMPY.strip().splitlines())
def test_numpy(line):
    scipy, torch = require("scipy"), require("torch") if "torch" in line else None
    f = function_of(line, G=arrays()[-1], scipy=scipy, sp=scipy.special, torch=torch)
    found, expected = (outcome(g, arrays()[:-1]) for g in (lb.fuse(f), f))
    assert_alike(
        found,
        expected,
        functools.partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-7, strict=True),
    )


@pytest.mark.parametrize("tracks", [False, True])
@pytest.mark.parametrize("line", TORCH.strip().splitlines())
def test_pytorch(line, tracks):
    torch = require("torch")

    def run(wrap):
        *given, table = (torch.tensor(a.astype("f4") if a.dtype == float else a) for a in arrays())
        floats = [a.requires_grad_(tracks) for a in given[:3]]
        f = function_of(line, G=table, torch=torch, nn=torch.nn, F=torch.nn.functional)
        torch.manual_seed(0)
        leaves, messages = outcome(wrap(f), given)
        if tracks:
            loss = sum((abs(z) ** 2).sum() for z in leaves if getattr(z, "requires_grad", False))
            leaves += torch.autograd.grad(loss, floats)
        return leaves, messages

    close = functools.partial(torch.testing.assert_close, rtol=1e-4, atol=1e-4, equal_nan=True)
    expected = run(lambda f: f)  # first, as PyTorch gives some warnings only once
    assert_alike(run(lb.fuse), expected, close)


@pytest.mark.parametrize(
    "line",
    [
        "jnp.einsum('ij,ij->i', x * 2, y) + jnp.linalg.norm(x * 2)",
        "jnp.array([x.sum(), y.sum()])",
        "jax.nn.softmax(x * 2) + jax.vmap(lambda a: a * (v * 2))(G)",
        "(x * 2).at[k].add(y)",
        "jax.lax.select(m, jax.lax.exp(x * 2), y)",
        "G[jnp.asarray(k)] * x",
    ],
)
def test_jax(line):
    jax = require("jax")
    *given, table = map(jax.numpy.array, arrays())
    f = function_of(line, G=table, jax=jax, jnp=jax.numpy)
    slopes = (jax.jit(jax.grad(lambda *a, g=g: (g(*a) ** 2).sum())) for g in (lb.fuse(f), f))
    for pair in (lb.fuse(f), f), slopes:
        np.testing.assert_allclose(*(g(*given) for g in pair), 1e-5, 1e-6, strict=True)


def test_a_move_is_a_break_only_between_devices(torch_device):
    torch = require("torch")
    x, there = torch.ones(2, device=torch_device), torch.ones(2, dtype=torch.float64, device="meta")
    stays = lb.fuse(
        lambda x: (x * 2).to(x.device).to(device=x.device, dtype=torch.int32), strict=True
    )
    assert stays(x).dtype == torch.int32
    for f in lambda x: (x * 2).to(there), lambda x: (x * 2).type_as(there):
        assert lb.fuse(f)(x).is_meta


def test_a_subclass_of_tuple_gets_real_arrays():
    class Result(tuple):
        def __init__(self, values):
            self.first = values[0]

    found = lb.fuse(lambda x: Result((x * 2, x)))(np.ones(2))
    assert {type(x) for x in (*found, found.first)} == {np.ndarray}


def test_strict_refuses_a_test_of_the_exact_type():
    with pytest.raises(TypeError, match="real NumPy arrays"):
        lb.fuse(lambda x: x * (2 if type(x) is np.ndarray else 3), strict=True)(np.ones(2))


def test_a_function_of_numbas_gets_real_arrays():
    double = pytest.importorskip("numba").njit(lambda x: 2 * x)
    assert lb.fuse(lambda x: double(lb.abs(x) + 1) - x)(np.array([-1.0])) == 5
