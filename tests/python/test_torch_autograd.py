"""Calls and fused functions under PyTorch's autograd and torch.func."""

import runpy
from functools import partial
from pathlib import Path

import lastbit as lb
import numpy as np
import pytest
import torch
from lastbit._functions import OPERATIONS
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint


@pytest.fixture
def leaf(torch_device):
    torch.manual_seed(0)

    def make(*shape, dtype=torch.float64):
        return (0.1 + 0.8 * torch.rand(shape, dtype=dtype, device=torch_device)).requires_grad_()

    return make


def check_all_modes(f, args):
    options = {"check_batched_grad": True, "fast_mode": True}
    assert gradcheck(f, args, check_forward_ad=True, check_batched_forward_grad=True, **options)
    assert gradgradcheck(f, args, check_fwd_over_rev=True, **options)


def same(a, b):
    assert_close(a, b, rtol=0, atol=0)


def chain(x, w):
    return torch.tanh(x * w) + torch.lgamma(x + 1) * w


def row_sums(x, w):
    return chain(x, w).sum(1), (x > 0.5).sum()


def halves(x, w):
    return torch.nn.functional.silu(x[:, :2]) * x[:, 2:] * w[::2] + x.T[0, :, None]


def in_place(x, w):
    x *= w
    y = torch.exp(x)
    x += y
    return y * x


def on_a_copy(f):
    def call(x, w):
        x = x.clone()
        return f(x, w), x

    return call


FUNCTIONS = {
    "single": (lambda x, w: lb.atan2(lb.erf(x), w), lambda x, w: torch.atan2(torch.erf(x), w)),
    "number": (lambda x, w: lb.mvlgamma(lb.add(x, 2), 3), lambda x, w: torch.mvlgamma(x + 2, 3)),
    "twice": (lambda x, w: lb.pow(x, x), lambda x, w: x**x),
    "single in place": (on_a_copy(lb.pow_), lambda x, w: (x**w, x**w)),
    "in place": (
        on_a_copy(lb.fuse(in_place)),
        lambda x, w: (lambda y: (y * (x * w + y), x * w + y))((x * w).exp()),
    ),
    **{f.__name__: (lb.fuse(f), f) for f in (chain, row_sums, halves)},
}


@pytest.fixture(params=FUNCTIONS)
def pair(request):
    """With lastbit, and in plain PyTorch."""
    return FUNCTIONS[request.param]


def total(f):
    def call(*args):
        results = f(*args)
        return sum((y * y).sum() for y in (results if isinstance(results, tuple) else [results]))

    return call


def test_every_mode_of_autograd(pair, leaf):
    args = leaf(3, 4), leaf(4)
    assert_close(pair[0](*args), pair[1](*args))
    check_all_modes(pair[0], args)


@pytest.mark.parametrize(
    "name", [n for n, (family, _) in OPERATIONS.items() if family not in ("logic", "bitwise")]
)
def test_every_function_has_a_gradient(name, leaf, torch_device):
    if torch_device == "cuda" and OPERATIONS[name][0] != "erf":
        pytest.skip("each function would compile two kernels")
    function = getattr(lb, name)
    count = function.__text_signature__.partition("*")[0].count(",")
    shifts = {"acosh": 1, "log1mexp": -1, "mvlgamma": 1, "ndtri_exp": -1, "zeta": 1}
    args = [leaf(5) + shifts.get(name, 0) for _ in range(count)]
    if name == "mvlgamma":
        args[1] = 2
    if name.startswith("nbdtr"):
        args[1] = args[1] + 2
    if name == "polygamma":
        args[0] = 2
    assert gradcheck(function, args, fast_mode=True)


TRANSFORMS = {
    "vmap": lambda f, x, w: torch.vmap(f, (0, None))(torch.stack([x, x / 2]), w),
    "vmap on other axes": lambda f, x, w: torch.vmap(f, (2, 1))(
        torch.stack([x, x / 2], 2), torch.stack([w, w / 3], 1)
    ),
    "nested vmap": lambda f, x, w: torch.vmap(torch.vmap(f, (0, None)), (None, 0))(
        torch.stack([x, x / 2]), torch.stack([w, w / 3, w / 2])
    ),
    "per-sample gradients": lambda f, x, w: torch.vmap(
        torch.func.grad(total(f), (0, 1)), (0, None)
    )(torch.stack([x, x / 2]), w),
    "gradient of vmap": lambda f, x, w: torch.func.grad(
        lambda x: torch.vmap(total(f), (0, None))(x, w).sum()
    )(torch.stack([x, x / 2])),
    "jvp": lambda f, x, w: torch.func.jvp(total(f), (x, w), (x * 2, w * 3)),
    "vjp": lambda f, x, w: torch.func.vjp(total(f), x, w)[1](x.new_ones(())),
    "hessian": lambda f, x, w: torch.func.hessian(total(f))(x, w),
    "forward twice": lambda f, x, w: torch.func.jacfwd(torch.func.jacfwd(total(f)))(x, w),
    "reverse twice": lambda f, x, w: torch.func.jacrev(torch.func.jacrev(total(f)))(x, w),
    "vectorised": lambda f, x, w: torch.autograd.functional.hessian(
        total(f), (x, w), vectorize=True
    ),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(pair, transform, leaf):
    ours, theirs = pair
    if transform == "nested vmap" and ours.__qualname__.startswith("on_a_copy"):
        with pytest.raises(RuntimeError, match="vmap"):  # x has no room for the batch of w
            TRANSFORMS[transform](ours, leaf(3, 4).detach(), leaf(4).detach())
        return
    args = leaf(3, 4).detach(), leaf(4).detach()
    # PyTorch's own trigamma has nine digits.
    assert_close(*(TRANSFORMS[transform](f, *args) for f in (ours, theirs)), rtol=1e-6, atol=1e-6)


def test_vmap_promotes_as_one_call_does(torch_device):
    half = torch.ones(2, 3, dtype=torch.float16, device=torch_device)
    assert torch.vmap(lb.mul)(half, half[:, 0].double()).dtype == torch.float16


def test_only_inputs_are_saved_and_backward_has_the_numbers_of_forward(leaf):
    x, weight, settings, saved = leaf(8), leaf(8), {"scale": 2.0}, []
    f = lb.fuse(lambda x: lb.erf(x * weight) * settings["scale"])
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = f(x)
    assert [t.data_ptr() for t in saved] == [x.data_ptr(), weight.data_ptr()]
    settings["scale"] = 100.0
    expected = torch.autograd.grad((torch.erf(x * weight) * 2).sum(), (x, weight))
    assert_close(torch.autograd.grad(y.sum(), (x, weight)), expected)


def test_derivatives_come_from_inputs(torch_device):
    x = torch.tensor([10.0, 0.0], device=torch_device, requires_grad=True)
    lb.tanh(x).sum().backward()
    same(x.grad, lb.derivative(lb.tanh)(x.detach()))
    assert x.grad[0] > 8e-9
    (slope,) = torch.autograd.grad(lb.fuse(lambda x: lb.where(x > 0, lb.log(x), 0))(x).sum(), x)
    assert_close(slope, x.new_tensor([0.1, 0]))


def test_a_changed_input_is_noticed(leaf):
    x = leaf(3) * 1
    y = lb.sin(x)
    with torch.no_grad():
        lb.exp_(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_writes_to_views_and_outs(leaf):
    def f(x, w):
        y, z = x * 1, torch.empty_like(x)
        assert lb.mul_(y[0], y[1])._base is y
        assert lb.sin(w, out=z) is z
        lb.fill_(z[1], w[0])
        lb.zero_(y[2, :2])
        first, second = lb.fuse(lambda a, b: (a * b, a + b))(x, w, out=(None, torch.empty_like(x)))
        return y, z, first, second, lb.copy(x, out=torch.empty_like(x))

    check_all_modes(f, (leaf(3, 4), leaf(4)))


def test_memory_functions(leaf):
    x = leaf(3, 4)
    for y in lb.clone(x), lb.contiguous(x.T), lb.astype(x, torch.bfloat16), lb.sum(x, 0):
        same(torch.autograd.grad(y.sum(), x)[0], torch.ones_like(x))
    assert not lb.less(x, 1).requires_grad
    same(torch.autograd.grad((lb.stop_gradient(x) * x).sum(), x)[0], x.detach())


def test_unusual_arguments_keep_their_gradients(leaf):
    class Image(torch.Tensor):
        pass

    x = leaf(4)
    for mul in lb.mul, lb.fuse(lambda a, b: a * b):
        negated = torch.complex(x, x).conj().imag
        for y in mul(x.as_subclass(Image), 2), mul(x, np.float32(2)), mul(negated, -2):
            assert torch.autograd.grad(y.sum(), x)[0].tolist() == [2, 2, 2, 2]
        y = mul(x.as_subclass(Image), 2)
        assert type(y.mul_(3)) is Image
    with pytest.raises(TypeError, match="sparse"):
        lb.mul(x.to_sparse(), 2)
    assert torch.equal(lb.fuse(lambda a: a * 2)(x.to_sparse()).to_dense(), x * 2)
    assert lb.fuse(lambda a: a * 2)(leaf(0, 3)).requires_grad


def test_writes_to_two_columns(leaf):
    def step(a, b):
        a.mul_(2)
        b.add_(a * a)

    x = leaf(4, 3)
    ours, theirs = x * 1, x * 1
    lb.fuse(step)(ours[:, 0], ours[:, 2])
    theirs[:, 0] = 2 * x[:, 0]
    theirs[:, 2] = x[:, 2] + (2 * x[:, 0]) * (2 * x[:, 0])
    assert torch.equal(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, theirs)))
    with pytest.raises(TypeError, match="overlap"):
        lb.fuse(step, strict=True)(ours[:3, 1], ours[2])
    lb.fuse(step)(ours[:3, 1], ours[2])
    step(theirs[:3, 1], theirs[2])
    assert torch.equal(ours, theirs)


def test_refused_writes_write_nothing(leaf):
    x, y = leaf(4), leaf(4) * 1
    before = x.detach().clone(), y.detach().clone()
    both = lb.fuse(lambda a, b: (a.mul_(2), b.mul_(2)), strict=True)
    for call, error, cause in [
        (lambda: lb.exp_(x), ValueError, "leaf"),
        (lambda: both(y, x[:2]), ValueError, "leaf"),
        (lambda: both(y[1:], y[:-1]), TypeError, "overlap"),
        (lambda: both(y[1:], y.detach()[:-1]), TypeError, "overlap"),
        (lambda: lb.exp(x, out=y[:1].expand(4)), ValueError, "overlaps itself"),
        (lambda: lb.exp(x, out=y[:2]), ValueError, "shape"),
        (lambda: lb.exp(x, out=y.long()), TypeError, "int64"),
        (lambda: lb.fuse(lambda a: a[:2].mul_(2), strict=True)(y), TypeError, "slice"),
        (lambda: lb.add(x, [1.0]), TypeError, "NumPy"),
        (lambda: lb.exp(x.to(torch.complex128)), TypeError, "complex"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    same((x, y), before)


def test_a_statistic_may_be_updated_beside_a_gradient(leaf):
    @lb.fuse
    def normalise(x, count):
        count += 1
        return x / count

    x = leaf(3)
    count = torch.ones_like(x)
    normalise(x, count).sum().backward()
    assert (count.tolist(), x.grad.tolist()) == ([2, 2, 2], [0.5, 0.5, 0.5])


def test_forward_mode_on_tensors_that_need_no_grad(leaf):
    x, tangent = leaf(3).detach(), leaf(3).detach()
    with forward_ad.dual_level():
        y = lb.sin_(forward_ad.make_dual(x.clone(), tangent.clone()))
        assert_close(forward_ad.unpack_dual(y).tangent, x.cos() * tangent)


def test_autocast_changes_nothing(leaf, torch_device):
    for x in leaf(9, dtype=torch.bfloat16), leaf(9, dtype=torch.float32):
        expected = lb.exp(x)
        with torch.autocast(torch_device, torch.bfloat16):
            y = lb.exp(x)
        same(
            (y, *torch.autograd.grad(y.sum(), x)),
            (expected, *torch.autograd.grad(expected.sum(), x)),
        )


def dropout(x):
    return x * lb.bernoulli_like(x, 0.5)


@pytest.mark.parametrize("checkpointed", [False, True])
def test_backward_sees_the_draws_of_forward(leaf, checkpointed):
    x, f = leaf(256), lb.fuse(dropout)
    y = checkpoint(lambda x: f(x) * 1, x, use_reentrant=False) if checkpointed else f(x)
    y.sum().backward()
    same(x.grad, (y != 0).double())
    assert 64 < x.grad.sum() < 192


def test_vmap_follows_its_randomness_option(leaf):
    x, f = leaf(256).detach().expand(2, 256), lb.fuse(dropout)
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(f)(x)
    assert torch.equal(*torch.vmap(f, randomness="same")(x))
    assert not torch.equal(*torch.vmap(f, randomness="different")(x))
    seeds = torch.tensor([5, 6], device=x.device)
    drawn = torch.vmap(lambda x, seed: lb.normal_like(x, seed=seed))(x, seeds)
    same(drawn, torch.stack([lb.normal_like(x[0], seed=seed) for seed in (5, 6)]))
    drawn = torch.vmap(lambda seed: lb.normal_like(x[0, :3], seed=seed))(seeds)
    same(drawn, torch.stack([lb.normal_like(x[0, :3], seed=seed) for seed in (5, 6)]))


def test_cuda_graphs_replay_forward_backward_and_fresh_draws():
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    x = torch.rand(64, 64, device="cuda", requires_grad=True)
    w = torch.rand(64, device="cuda", requires_grad=True)

    def step():
        y = lb.fuse(chain)(lb.erf(x), w)
        return y.detach(), *torch.autograd.grad(lb.sum(y), (x, w)), lb.uniform_like(x)

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        *results, draws = step()
    graph.replay()
    first = draws.clone()
    with torch.no_grad():
        x.uniform_()
    graph.replay()
    assert not torch.equal(draws, first)
    same(tuple(results), step()[:-1])


def test_negative_binomial_trains_to_the_optimum_of_plain_pytorch(torch_device):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/train_negative_binomial.py")
    data = example["simulate"](400, 50, torch_device)
    plain, fused = (example["train"](f, *data, 70) for f in example["CANDIDATES"].values())
    assert fused.loss == pytest.approx(plain.loss, rel=1e-6)
    assert_close(fused.parameters, plain.parameters, rtol=0, atol=1e-3)
    parameters = fused.parameters.double().requires_grad_()
    example["log_likelihood"](data[0].double(), data[1].double(), *parameters).mean().backward()
    assert parameters.grad.abs().max() < 1e-3
    assert fused.peak_bytes < plain.peak_bytes / 2


def test_no_grad_inside_a_fused_function(leaf):
    @lb.fuse
    def f(x):
        with torch.no_grad():
            constant = x * 2
        return constant * x

    x = leaf(5)
    same(torch.autograd.grad(f(x).sum(), x)[0], 2 * x.detach())
    with pytest.raises(TypeError, match="no_grad around the call"):
        lb.fuse(f, strict=True)(x)
    with torch.no_grad():
        same(f(x), x * 2 * x)


def test_a_tracked_call_saves_through_pytorchs_hooks(leaf):
    x, packed = leaf(3), []

    def pack(saved):
        packed.append(saved.tolist())
        return saved.detach()

    with torch.autograd.graph.saved_tensors_hooks(pack, torch.clone):
        y = lb.mul(3, lb.square(x))
    assert packed == [x.tolist()]
    assert torch.equal(y, 3 * x.square())
    same(torch.autograd.grad(y.sum(), x)[0], 6 * x.detach())


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return function(*args, **kwargs or {})


def in_forward_mode(f, *args):
    with forward_ad.dual_level():
        return f(*args)


def in_a_mode(f, *args):
    with Passing():
        return f(*args)


def in_vmap(f, *args):
    return [y[0] for y in torch.vmap(f)(*(x[None] for x in args))]


@pytest.fixture(params=[lambda f, *args: f(*args), in_forward_mode, in_a_mode, in_vmap])
def route(request):
    return request.param


def test_a_result_depends_only_on_what_it_was_computed_from(route, leaf):
    def f(x, w, unused, shift, average):
        average += 0.5 * x.detach()
        return x * x + shift, x * w.detach(), w * average, shift * 2, x > w

    def run(f):
        torch.manual_seed(0)
        x, w, unused = leaf(3), leaf(3), leaf(3)
        shift, average = leaf(3).detach(), leaf(3).detach()
        results = route(f, x, w.exp(), unused, shift, average)
        seen = [[y.requires_grad for y in (*results, average)]]
        for y in results[:3]:
            y.sum().backward()
            seen.append([t.grad if t.grad is None else t.grad.clone() for t in (x, w, unused)])
        return seen

    assert_close(run(lb.fuse(f)), run(f))


def test_one_result_and_then_another_of_the_same_inputs(route, leaf):
    x, f = leaf(3), lb.fuse(lambda x: (x * x, torch.sin(x), torch.cos(x)))
    square, sine, cosine = route(f, x)
    square.sum().backward()
    sine.sum().backward()
    assert_close(x.grad, 2 * x + x.cos())
    with pytest.raises(RuntimeError, match="a second time"):
        square.sum().backward()
    with torch.no_grad():
        x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        cosine.sum().backward()


LINEAR = {
    "add": lambda m, x, c: m.add(x, c),
    "sub": lambda m, x, c: m.sub(c[0], m.neg(x)),
    "scale": lambda m, x, c: m.div(m.mul(x, 3), 2),
    "where": lambda m, x, c: m.where(c > 0.5, x, c),
    "rounding": lambda m, x, c: m.add(m.floor(x), m.frac(x)),
    "copy": lambda m, x, c: m.sum(m.clone(x), 0),
}


@pytest.mark.parametrize("name", LINEAR)
def test_what_no_gradient_reads_may_change(name, route, leaf):
    def run(f):
        torch.manual_seed(0)
        w, c = leaf(2, 3), leaf(2, 3).detach()
        x = w * 1
        [y] = route(lambda x, c: [f(x, c)], x, c)
        x.mul_(2)
        c.add_(1)
        return torch.autograd.grad(y.square().sum(), w)

    single = partial(LINEAR[name], lb)
    fused = lb.fuse(single)
    expected = run(partial(LINEAR[name], torch))
    assert_close(run(single), expected)
    if name != "where":  # whose condition is computed again, from c
        assert_close(run(fused), expected)


def test_a_product_saves_only_the_other_factor(leaf):
    x, c = leaf(3), leaf(3).detach()
    for mul in lb.mul, lb.fuse(lambda a, b: a * b):
        for y in mul(x, c), mul(c, x):
            assert [t is c for t in y.grad_fn.saved_tensors if t is not None] == [True]


def test_a_result_that_no_tangent_reaches_has_none(leaf):
    x, w = leaf(3).detach(), leaf(3)
    with forward_ad.dual_level():
        y, z = lb.fuse(lambda x, w: (x * w, w * 2))(forward_ad.make_dual(x, x), w)
        same(forward_ad.unpack_dual(y).tangent, x * w)
        assert forward_ad.unpack_dual(z).tangent is None


def test_transforms_draw_as_eager_mode_does(leaf):
    x, f = leaf(64), lb.fuse(dropout)
    torch.manual_seed(1)
    eager = torch.autograd.grad(f(x).sum(), x)[0]
    torch.manual_seed(1)
    same(torch.func.grad(lambda x: f(x).sum())(x.detach()), eager)


def lstm_cell(gates, c):
    i, f, g, o = (gates[:, k::4] for k in range(4))
    c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
    return torch.sigmoid(o) * torch.tanh(c), c


def through_a_break(x, c):
    y = x.exp()
    z = y * y
    return z @ x.T, y, z


def written_then_read(x, c):
    c *= x[:, :1].sum().detach()
    y = c.sin()
    return y * c, y, c


def written_from_a_result(x, c):
    y = c.exp()
    c.copy_(y * y)
    return y, c, c * y


def written_after_a_break(x, c):
    y = x * 2
    z = y.exp() @ x.T
    y += 1
    return y, z


FEEDING = {
    "a cell": lstm_cell,
    "a chain": lambda x, c: (y := x.exp(), z := y * y, z.sin() * y),
    "statistics": lambda x, c: (m := x.mean(1, True), v := (x - m).square().mean(1, True), x / v),
    "a copy": lambda x, c: (y := x.clone(), y * x),
    "a slice of an input": lambda x, c: (y := x[1:], y[0] * x),
    "a slice of a result": lambda x, c: (y := x.exp(), z := y[1:], z * y[:1]),
    "a mask": lambda x, c: (m := x > 0.5, y := x * x, torch.where(m, y, x)),
    "a detached result": lambda x, c: (y := x.exp(), z := y.detach(), y * z),
    "a break": through_a_break,
    "a write after a break": written_after_a_break,
    "a write that is read": written_then_read,
    "a write from a result": written_from_a_result,
}


@pytest.mark.parametrize("case", FEEDING)
def test_a_result_gets_the_gradient_of_those_computed_from_it(case, leaf):
    x, c = leaf(2, 12), leaf(2, 3)

    def gradients(f):
        results = [y for y in f(x, c * 1) if y.requires_grad]
        loss = sum(y.sin().sum() for y in results)
        first = torch.autograd.grad(loss, [x, c, *results], create_graph=True, allow_unused=True)
        penalty = sum(g.square().sum() for g in first if g is not None)
        return results, first, torch.autograd.grad(penalty, [x, c], allow_unused=True)

    assert_close(gradients(lb.fuse(FEEDING[case])), gradients(FEEDING[case]))


def test_linked_results_keep_their_bits_and_tangents(leaf):
    f = lb.fuse(FEEDING["a chain"])
    x = leaf(50, dtype=torch.bfloat16)
    assert_close(f(x, x), f(x.detach(), x.detach()), rtol=0, atol=0)
    check_all_modes(f, (leaf(3), leaf(3)))


def test_a_tensor_that_a_transform_does_not_follow(torch_device):
    x = torch.linspace(0, 1, 8, device=torch_device)
    assert torch.equal(torch.func.grad(lambda y: (y * lb.exp(x)).sum())(x), lb.exp(x))
