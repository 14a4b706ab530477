"""torch.compile, torch.export, tracing, and tensors without data."""

import dataclasses
import io
import sys

import lastbit as lb
import numpy as np
import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

F = torch.nn.functional
REDUCTIONS = [getattr(lb, name) for name in lb._reductions.__all__]
SCALE = 2.0
SQUARES = False


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def leaf(torch_device):
    return lambda *shape: torch.rand(shape, device=torch_device, requires_grad=True)


def same(a, b):
    assert_close(a, b, rtol=0, atol=0)


def compiled(f, backend="aot_eager", **options):
    return torch.compile(f, fullgraph=True, backend=backend, **options)


def with_gradients(f, *args):
    y = f(*args)
    return y, torch.autograd.grad(y.sum(), args, allow_unused=True)


@lb.fuse
def scaled(x, w):
    y = lb.erf(x * w) * SCALE
    return y * y if SQUARES else y


@lb.fuse
def spelled(x, w):
    y = torch.where(x > 0.5, F.silu(x), 1 - x.exp()) ** 2 + torch.clamp(w, max=0.7)
    y += x.to(torch.float16).float()
    return (y / y.shape[-1]).to(y.dtype).sum(dim=1, keepdim=True)


@lb.fuse
def swiglu(x, w):
    half = x.shape[-1] // 2
    return lb.silu(x[..., :half]) * x[..., half:] * w[::2] + x.T[0, :, None]


def writes(x, w):
    y, z = x * 1, torch.empty_like(x)
    lb.mul_(y[0], w)
    scaled(y, w, out=z)
    return lb.exp(z, out=torch.empty_like(x)) + y


CASES = {
    "single": lambda x, w: lb.clamp(lb.arcsin(x), max=w),
    "memory": lambda x, w: lb.contiguous(lb.astype(x, torch.float64).T) * lb.erf(0.5),
    "fused": lambda x, w: scaled(x, w=w),
    "spelled": lambda x, w: spelled(x, w),
    "slices": lambda x, w: swiglu(x, w),
    "captured": lambda x, w: lb.fuse(lambda a: w * scaled(a, w) + lb.exp(w) * a)(x),
    "sum": lambda x, w: lb.sum(x, 0) * lb.stop_gradient(w),
    "rows": lambda x, w: lb.fuse(lambda a: lb.cumsum(lb.softmax(a * w)) - lb.max(a, 0))(x),
    "grad": lambda x, w: lb.grad(scaled, 1)(x, w) + lb.derivative(lb.tanh)(x),
    "jvp": lambda x, w: lb.jvp(scaled, (x, w), (x, None))[1] + lb.vjp(scaled, (x, w), x)[0],
    "writes": writes,
    "seeded": lambda x, w: lb.fuse(lambda a: a * lb.normal_like(a, seed=3, offset=5))(x),
    "checkpoint": lambda x, w: checkpoint(lambda a: scaled(a, w), x, use_reentrant=False),
}


@pytest.mark.parametrize("case", CASES)
def test_one_graph_with_the_same_bits(case, leaf):
    args = leaf(3, 4), leaf(4)
    ours, eager = (with_gradients(f, *args) for f in (compiled(CASES[case]), CASES[case]))
    same(ours[0], eager[0])
    assert_close(ours[1], eager[1])  # PyTorch may add a tensor's gradients in another order


def test_a_fused_function_is_one_operator_each_way(leaf):
    graphs = []

    def keep(graph, inputs):
        graphs.append([str(n.target) for n in graph.graph.nodes if hasattr(n.target, "_schema")])
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    with_gradients(compiled(scaled, aot_autograd(fw_compiler=keep)), leaf(3, 4), leaf(4))
    assert graphs == [["lastbit.run.default"]] * 2


def test_changed_globals_are_seen_and_new_numbers_and_sizes_compile_little(leaf, monkeypatch):
    counter = CompileCounterWithBackend("aot_eager")
    f = compiled(lambda x, w: scaled(x, w), counter)
    for k in range(12):
        monkeypatch.setattr(sys.modules[__name__], "SCALE", 0.1 + k)
        args = leaf(5 + k, 4), leaf(4)
        same(with_gradients(f, *args), with_gradients(scaled, *args))
    assert counter.frame_count == 2
    monkeypatch.setattr(sys.modules[__name__], "SQUARES", True)
    same(f(*args), scaled(*args))


def test_an_optimiser_step(torch_device):
    @lb.fuse
    def step(p, m, g, rate):
        m *= 0.9
        m += g
        p -= rate * m
        return p

    ours = [torch.rand(5, device=torch_device) for _ in range(3)]
    eager = [x.clone() for x in ours]
    f = compiled(lambda *args: step(*args))
    for rate in 0.1, 0.2, 0.3:
        assert f(*ours, rate) is ours[0]
        step(*eager, rate)
    same(ours, eager)


def test_operators_between_stand_ins_and_captured_tensors(torch_device):
    g = torch.rand(5, device=torch_device)

    @lb.fuse
    def step(p):
        p **= g
        p += g
        p /= g
        p -= g
        p *= g
        mask = alias = p > 0.7
        mask ^= g > 0.5
        mask |= g > 0.9
        mask &= g > 0.1
        return p - g, g - p, p / g, g / p, p < g, g <= p, g**p, alias & (g > 0.2)

    ours = torch.rand(5, device=torch_device)
    eager = ours.clone()
    same((compiled(lambda p: step(p))(ours), ours), (step(eager), eager))


def test_unseeded_draws_are_fresh_at_each_run(leaf):
    f, x = compiled(lb.fuse(lambda x: x * lb.bernoulli_like(x, 0.5))), leaf(256)
    (y, (slope,)), (again, _) = with_gradients(f, x), with_gradients(f, x)
    same(slope, (y != 0).float())
    assert not torch.equal(y, again)
    traced = make_fx(lambda x: lb.uniform_like(x))(x.detach())
    assert not torch.equal(traced(x.detach()), traced(x.detach()))


def test_numpy_arrays_stay_what_they_are():
    x = np.linspace(0, 1, 5)
    y = torch.compile(lambda: lb.erf(x), backend="aot_eager")()
    assert (type(y), y.tolist()) == (np.ndarray, lb.erf(x).tolist())


def test_a_graph_break_inside_falls_back(leaf):
    @lb.fuse
    def interrupted(x, w):
        y = lb.exp(x) * w
        torch._dynamo.graph_break()
        return lb.sin(y)

    args = leaf(3, 4), leaf(4)
    f = torch.compile(lambda x, w: interrupted(x * 2, w), backend="aot_eager")
    same(f(*args), interrupted(args[0] * 2, args[1]))


def test_inductor(leaf):
    def f(x, w):
        return noisy(x.T, w)

    args, results = (leaf(4, 3), leaf(4)), []
    noisy = lb.fuse(lambda x, w: scaled(x, w) * lb.uniform_like(x) + lb.uniform_like(x))
    for g in f, compiled(f, "inductor"):
        torch.manual_seed(1)
        results.append(with_gradients(g, *args))
    same(*results)


class Layer(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.rand(4, device=device))

    @lb.fuse
    def activation(self, x):
        return scaled(x, self.weight)

    def forward(self, x):
        return lb.ndtr(self.activation(x))


def test_a_fused_method(leaf, torch_device):
    layer, x = Layer(torch_device), leaf(3, 4)
    slopes = [torch.autograd.grad(f(x).sum(), layer.weight) for f in (compiled(layer), layer)]
    same(*slopes)


def test_every_reduction_over_any_size(leaf):
    def every(x, axis):
        results = [f(x, axis) for f in REDUCTIONS]
        return [*results, lb.var(x, None, True, correction=1), lb.mean(x, dtype=torch.float64)]

    counter = CompileCounterWithBackend("aot_eager")
    f = compiled(every, counter, dynamic=True)
    for x in leaf(3, 4), leaf(5, 7):
        ours, eager = f(x, -1), every(x, -1)
        same(ours, eager)
        losses = [sum(y.sin().sum() for y in ys if y.requires_grad) for ys in (ours, eager)]
        assert_close(*(torch.autograd.grad(loss, x) for loss in losses))
    assert counter.frame_count == 1


def test_pytorchs_reductions_are_one_operator_over_any_size(leaf):
    @lb.fuse(strict=True)
    def f(x, w, dim):
        y = F.layer_norm(x, x.shape[-1:], w, w) + F.rms_norm(x, (x.size(1),), eps=1e-3)
        best, (spread, mean) = y.max(dim, keepdim=True), torch.var_mean(y, dim, False)
        y = F.softmax(y - best.values, dim=dim).cumsum(0) + F.log_softmax(y, 0) + y.amin()
        return y.logsumexp(dim) * spread + mean + y.min(dim)[0], best.indices

    counter = CompileCounterWithBackend("aot_eager")
    ours = compiled(lambda x, w: f(x, w, -1), counter, dynamic=True)
    for args in (leaf(3, 4), leaf(4)), (leaf(5, 7), leaf(7)):
        results = ours(*args), f(*args, -1), f.__wrapped__(*args, -1)
        found = [(y, k, torch.autograd.grad(y.sum(), args)) for y, k in results]
        same(found[0][:2], found[1][:2])
        assert_close(found[0], found[2], rtol=1e-3, atol=1e-4)
    [graph] = counter.graphs
    calls = [node for node in graph.graph.nodes if node.op.startswith("call")]
    computed = [node for node in calls if isinstance(node.meta.get("example_value"), torch.Tensor)]
    assert {node.args[0].target.__name__ for node in computed} == {"run"}
    assert len(computed) == 2


def test_a_mean_over_any_size(leaf):
    mean = lb.fuse(lambda x: lb.sum(lb.exp(x), 0) / len(x))
    counter = CompileCounterWithBackend("aot_eager")
    f = compiled(lambda x: mean(x), counter)
    for rows in 5, 6, 4, 7:
        x = leaf(rows, 4)
        same(with_gradients(f, x), with_gradients(mean, x))
    assert counter.frame_count == 2


def exported(layer, x):
    file = io.BytesIO()
    torch.export.save(torch.export.export(layer, (x,)), file)
    file.seek(0)
    return torch.export.load(file).module()


def traced_without_grad(layer, x):
    with torch.no_grad():
        return torch.jit.trace(layer, (x,))


TRACERS = [exported, lambda f, x: make_fx(f)(x), lambda f, x: make_fx(f, pre_dispatch=True)(x)]
if hasattr(torch.jit, "trace"):
    TRACERS += [traced_without_grad, lambda f, x: torch.jit.trace(f, (x,))]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("trace", TRACERS)
def test_traced_graphs_compute_and_differentiate(trace, leaf, torch_device):
    layer, x = Layer(torch_device), leaf(3, 4)
    graph = trace(layer, leaf(3, 4).detach())
    same(with_gradients(graph, x), with_gradients(layer, x))


def test_meta_and_fake_tensors(torch_device):
    def facts(device):
        x = torch.empty(4, 3, dtype=torch.bfloat16, device=device, requires_grad=True)
        w = torch.empty(4, device=device, requires_grad=True)
        y, gradients = with_gradients(scaled, x.T, w)
        assert lb.exp_(y) is y
        with pytest.raises(ValueError, match="broadcast"):
            lb.add(x, w)
        results = y, *gradients, lb.less(x, 1), lb.sum(x, 1), lb.uniform_like(x)
        assert {t.device.type for t in results} == {device}
        return [(t.shape, t.dtype, t.requires_grad) for t in results], y.stride()

    real = facts(torch_device)
    assert facts("meta") == real
    with FakeTensorMode():
        assert facts(torch_device) == real


def operators_of(f, *args):
    """Those that PyTorch is left with."""
    graphs = []

    def keep(graph, inputs):
        graphs.append([str(n.target) for n in graph.graph.nodes if hasattr(n.target, "_schema")])
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    compiled(lambda *args: f(*args), aot_autograd(fw_compiler=keep))(*args)
    return [name.split(".")[1] for name in graphs[0]]


def test_changing_numbers_in_comparisons(torch_device):
    def f(labels, k, a):
        return (
            labels == k,
            k != labels,
            k < labels,
            a >= labels,
            lb.where(labels == k, a, k),
            k ** labels.float(),
        )

    fused, labels = lb.fuse(f), torch.arange(4, device=torch_device)
    ours = compiled(lambda *args: fused(*args))
    for k in range(4):
        same(ours(labels, k, k + 0.5), fused(labels, k, k + 0.5))


@dataclasses.dataclass
class State:
    m: torch.Tensor
    count: int = 0


def test_a_step_on_containers_and_captured_tensors_is_one_operator(torch_device):
    def step(parameters, state, g):
        state.m = 0.5 * state.m + g
        state.count += 1
        for p in parameters:
            p -= state.m
        total.add_(g)
        return State(parameters[0] * total), g[1:]

    def run(f):
        total.zero_()
        parameters, g = [total + 1, total + 2], total + 3
        state = State(total + 4)
        result, tail = f(parameters, state, g)
        tail += 1
        return result.m, parameters, state.m, state.count, g, total.clone()

    total, fused = torch.zeros(3, device=torch_device), lb.fuse(step)
    same(run(compiled(lambda *args: fused(*args))), run(step))
    names = operators_of(fused, [total + 1, total + 2], State(total + 4), total + 3)
    assert [name for name in names if name not in ("copy", "copy_", "slice")] == ["run"]


def test_what_lastbit_lacks_is_left_to_pytorch_in_the_same_graph(leaf):
    def f(x, w):
        with torch.no_grad():
            constant = lb.erf(x)
        return lb.exp(lb.tanh(x * w.norm()) @ w) * constant[:, 0]

    args, fused = (leaf(3, 4), leaf(4)), lb.fuse(f)
    assert_close(with_gradients(compiled(lambda *a: fused(*a)), *args), with_gradients(f, *args))
    names = operators_of(fused, *(x.detach() for x in args))
    assert names == ["run", "linalg_vector_norm", "run", "mv", "run"]


def test_results_lie_in_memory_as_dynamo_saw_them(torch_device):
    f = lb.fuse(lambda x, y: (x + 1, y + 1))
    x = torch.rand(3, 3, device=torch_device)
    for backend in "eager", "aot_eager":
        flat = compiled(lambda x, y: f(x, y)[1].view(-1), backend)(x.T, x)
        same(flat, (x + 1).view(-1))


EAGER_ONLY = {
    "a method of stand-ins": lambda x: x.astype(torch.float64).erf(),
    "NumPy": lambda x: np.exp(x) * 2,
    "a gradient by a number": lambda x: lb.grad(lambda a: lb.exp(a * x))(0.5),
    "a backward slice": lambda x: x[::-1] * x,
}


@pytest.mark.parametrize("case", EAGER_ONLY)
def test_what_only_stand_ins_can_do_runs_eagerly(case):
    if torch.__version__ < "2.16" and case in ("a method of stand-ins", "a backward slice"):
        pytest.skip("Dynamo raises the plain function's error, and lets no code catch it")
    f, x = lb.fuse(EAGER_ONLY[case]), torch.rand(4)
    same(torch.compile(lambda x: f(x + 1), backend="aot_eager")(x), f(x + 1))


def test_gradients_refuse_what_they_refuse_in_eager_mode(leaf):
    x = leaf(4).detach()
    for f, error, cause in [
        (lambda: lb.grad(lambda a: a.repeat(2))(x), TypeError, "repeat"),
        (lambda: lb.vjp(lambda a: a * lb.uniform_like(a), (x,), x), ValueError, "no seed"),
    ]:
        with pytest.raises(error, match=cause):
            torch.compile(f, backend="aot_eager")()


def dropouts(x):
    def twice(a):
        first = a * lb.bernoulli_like(a, 0.5)
        return first * torch.rand(a.shape, device=a.device) * lb.bernoulli_like(a, 0.5)

    return lb.fuse(twice)(x) * lb.bernoulli_like(x, 0.5) * lb.bernoulli_like(x, 0.5)


@pytest.mark.parametrize("budget", [1, 0.99, 0.01, 0])
@pytest.mark.parametrize("checkpointed", [False, True])
def test_seeds_are_those_of_eager_mode_and_are_not_drawn_again(budget, checkpointed, leaf):
    def drop(x):
        return (
            lb.fuse(lambda a: a * lb.bernoulli_like(a, 0.5))(x)
            * lb.bernoulli_like(x, 0.5)
            * lb.bernoulli_like(x, 0.5)
        )

    f = (lambda x: checkpoint(drop, x, use_reentrant=False)) if checkpointed else drop
    x, results = leaf(512), []
    with torch._functorch.config.patch(activation_memory_budget=budget):
        for g in f, compiled(f):
            torch.manual_seed(1)
            results.append((with_gradients(g, x), torch.rand(1, device=x.device)))
    same(*results)


def test_seeds_keep_their_order_among_pytorchs_draws(leaf):
    x, results = leaf(64), []
    for f in dropouts, compiled(dropouts):
        torch.manual_seed(1)
        results.append(f(x))
    same(*results)


class Formula(torch.nn.Module):
    def forward(self, x, y):
        mean = lb.fuse(lambda: lb.sum(lb.exp(x), 0) / len(x))()
        gated = lb.fuse(lambda a: lb.silu(a[:, :2]) * a[:, 2:])(y)
        single = lb.div(lb.atan2(x, y), x.shape[0])
        return mean, gated, single, lb.sum(x, 1), lb.grad(scaled)(x, y), lb.normal_like(x)


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_sizes_variable(strict, torch_device):
    def arguments(rows):
        return tuple(torch.rand(2, rows, 4, device=torch_device).unbind())

    rows = {0: torch.export.Dim("rows")}
    examples = tuple(x.clone() for x in arguments(4))
    program = torch.export.export(Formula(), examples, dynamic_shapes=(rows, rows), strict=strict)
    args, results = arguments(7), []
    for f in program.module(), Formula():
        torch.manual_seed(1)
        results.append(f(*args))
    same(*results)
