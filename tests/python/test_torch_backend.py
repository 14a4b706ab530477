"""torch.compile(backend="lastbit")."""

import itertools
import operator
import tomllib
from pathlib import Path

import lastbit as lb
import pytest
import torch
from lastbit.torch import _backend, _plans
from support import op_infos, run_script
from support import same_tensors as same
from torch.autograd import gradcheck
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

F = torch.nn.functional
VIEWS = {"view", "t", "transpose", "permute", "unsqueeze", "expand", "slice", "detach", "select"}

# One or two of each kind that the backend knows, in groups that are compiled together.
GROUPS = [
    "add sub rsub mul div addcmul lerp neg abs sign reciprocal square pow remainder",
    "exp expm1 log log1p sqrt rsqrt sin atan2 tanh sigmoid erf lgamma logaddexp xlogy logit",
    "where clamp maximum masked_fill eq logical_and isfinite nan_to_num floor double clone cat",
    "relu gelu silu elu leaky_relu softplus logsigmoid hardswish mish hardtanh glu",
    "sum mean prod amax argmax any var std var_mean logsumexp linalg.vector_norm",
    "cumsum cumprod logcumsumexp softmax log_softmax layer_norm rms_norm group_norm",
    "mse_loss huber_loss nll_loss cross_entropy binary_cross_entropy_with_logits embedding",
]


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    """For each graph that is compiled, the names of what it calls, but for views."""
    torch.compiler.reset()
    torch.manual_seed(0)
    found, fuse = [], _backend.fuse

    def spy(module, inputs):
        run = fuse(module, inputs)
        nodes = [node for node in module.graph.nodes if node.op.startswith("call")]
        names = [getattr(node.target, "__name__", node.target).partition(".")[0] for node in nodes]
        found.append([name for name in names if name not in {*VIEWS, "getitem"}])
        return run

    monkeypatch.setattr(_backend, "fuse", spy)
    return found


def compiled(f, **options):
    return torch.compile(f, backend=lb.torch.backend, fullgraph=True, **options)


def with_gradients(f, *args):
    y = f(*args)
    return y, torch.autograd.grad(y, args, y.detach().cos())


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.split()[0])
def test_pytorchs_samples(group, graphs, torch_device):
    for name in group.split():
        info = next(x for x in op_infos() if x.name in (name, f"nn.functional.{name}"))
        tracks = info.supports_autograd
        samples = list(info.sample_inputs(torch_device, torch.float64, requires_grad=tracks))
        samples = [x for x in samples if all(y.numel() for y in tree_leaves(x.input))]
        samples = samples[:: -(-len(samples) // 3)]

        def call(samples, function=info.op):
            return tree_leaves([function(x, *args, **kwargs) for x, args, kwargs in samples])

        arguments = [(x.input, x.args, x.kwargs) for x in samples]
        torch.compiler.reset()
        graphs.clear()
        function = torch.compile(call, backend=lb.torch.backend)
        assert_close(function(arguments), call(arguments), equal_nan=True, msg=lambda s: name + s)  # noqa: B023
        if tracks:
            leaves = [x for x in tree_leaves(arguments) if getattr(x, "requires_grad", False)]

            def of_leaves(*_, function=function, arguments=arguments):
                return tuple(y for y in function(arguments) if y.requires_grad)

            options = {"check_undefined_grad": False, "check_grad_dtypes": False}
            with torch._functorch.config.patch(donated_buffer=False):
                assert gradcheck(of_leaves, leaves, fast_mode=True, **options), name
        assert any("fused" in graph for graph in graphs), name


def block(x, w, scale):
    h = F.gelu(F.layer_norm(x, x.shape[-1:], scale) @ w, approximate="tanh")
    return (h - h.mean(-1, keepdim=True)).softmax(-1) * x.shape[0]


def block_arguments(rows, device="cpu"):
    return [torch.randn(s, device=device, requires_grad=True) for s in ((rows, 8), (8, 5), (8,))]


def test_runs_are_fused_forward_and_backward(graphs, torch_device):
    args = block_arguments(6, torch_device)
    assert_close(
        with_gradients(compiled(block), *args), with_gradients(block, *args), atol=1e-4, rtol=0
    )
    forward, backward = graphs
    assert forward == ["fused", "mm", "fused"]
    assert set(backward) == {"fused", "mm"}
    assert len(backward) <= 5


def test_it_has_the_bits_of_fuse(torch_device):
    def f(x, w):
        return (F.layer_norm(x, (300,), w).erf() * 3).softmax(0).cumsum(1).logsumexp(0)

    for dtype in torch.float32, torch.bfloat16:
        args = torch.randn(7, 300, dtype=dtype), torch.randn(300, dtype=dtype)
        found = compiled(f)(*(x.to(torch_device) for x in args)).cpu()
        same(found, lb.fuse(f)(*args)) if dtype == torch.float32 else same(
            found, compiled(f)(*args)
        )


def test_a_new_size_compiles_nothing(graphs, torch_device):
    function = compiled(block, dynamic=True)
    for rows in 6, 9, 100:
        args = block_arguments(rows, torch_device)
        found, expected = with_gradients(function, *args), with_gradients(block, *args)
        assert_close(found, expected, atol=1e-4 * rows**1.5, rtol=0)
    assert len(graphs) == 2
    assert set(graphs[0] + graphs[1]) <= {"fused", "mm", "sym_size"}


def test_results_lie_in_memory_as_pytorchs_do():
    def f(x, y):
        z = x.t().softmax(0)
        return z.view(-1), x.t().exp(), y + x.t(), x.t().contiguous(), (x + 1).t()[1:]

    function = compiled(f)
    for _ in range(2):
        args = torch.randn(3, 4), torch.randn(4, 3)
        assert_close(function(*args), f(*args), check_stride=True)


def test_views_and_their_gradients_are_fused(graphs, torch_device):
    def f(x):
        y = x.exp().view(2, 3, 4).transpose(0, 1)
        return torch.cat([-y[..., 2:], y[..., :2]], -1)[1] * y[::2].sum(0).unsqueeze(0).expand(
            5, -1, -1
        )

    x = torch.randn(6, 4, device=torch_device, requires_grad=True)
    assert_close(with_gradients(compiled(f), x), with_gradients(f, x))
    assert graphs == [["fused"], ["fused"]]


@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2), (3, 2, 1, 0)])
def test_batch_norm(order, is_training):
    x = torch.randn(4, 4, 4, 4).permute(order).requires_grad_()
    ours, theirs = (torch.nn.BatchNorm2d(4).train(is_training) for _ in range(2))
    found, expected = with_gradients(compiled(ours), x), with_gradients(theirs, x)
    assert_close([found, ours.state_dict()], [expected, theirs.state_dict()])
    assert found[0].stride() == expected[0].stride()


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_gradient_of_cross_entropy(axis, dtype, torch_device):
    classes = torch.tensor([4, -100, 0, 4, 2], device=torch_device)
    weight = torch.rand(5, dtype=dtype, device=torch_device)

    def f(x):
        return F.nll_loss(x.log_softmax(axis), classes, weight.to(x.dtype), reduction="sum")

    x = torch.randn(5, 5, dtype=dtype, device=torch_device, requires_grad=True)
    found, expected = (torch.autograd.grad(g(y), x) for g, y in [(compiled(f), x), (f, x.double())])
    assert_close(found, expected, rtol=0, atol=4 * torch.finfo(dtype).eps)


def test_a_step_joins_the_run_before_a_product(graphs):
    def f(x, w):
        y = x.exp()
        return y @ w, y.sin(), torch.where(y > 1, 0.0, y)

    args = torch.randn(3, 3), torch.randn(3, 3)
    assert_close(compiled(f)(*args), f(*args))
    assert graphs == [["fused", "mm"]]


def test_writes_and_aliases():
    def f(x, y):
        view = y[1:]
        x.tanh_()
        view += x[:-1].exp()
        return view, y * x

    args = torch.randn(5), torch.randn(5)
    copies = [x.clone() for x in args]
    view, product = compiled(f)(*args)
    assert_close([view, product, *args], [*f(*copies), *copies])
    assert view.data_ptr() == args[1][1:].data_ptr()


def test_a_result_may_be_written_to():
    def f(x, w):
        return x @ w, (x @ w).tanh(), (x @ w).exp().view(-1)

    def written(function):
        x, w = (torch.ones(2, 128, 128, requires_grad=True), torch.eye(128, requires_grad=True))
        results = function(x, w)
        return torch.autograd.grad(results[0].mul_(2).sum() + results[2].sum(), [x, w])

    assert_close(written(compiled(f)), written(f))


def test_a_result_takes_the_memory_of_a_product_that_nothing_else_reads(monkeypatch):
    def f(x, w):
        kept, sliced, flipped = x @ w, (x @ w.exp())[64:], x @ w.sin()
        z = (kept.tanh() @ w).erf() @ w
        return kept, (sliced + 1).sort().values, (flipped + flipped.t()).cumsum(0), z.relu()

    reuses, reused = [], _plans.Plan._reused
    monkeypatch.setattr(_plans.Plan, "_reused", lambda *a: reuses.append(reused(*a)) or reuses[-1])
    function = compiled(f)
    for _ in range(2):
        args = [torch.randn(256, 256, dtype=torch.float64) / 4 for _ in range(2)]
        copies = [x.clone() for x in args]
        found = function(*args)
        assert_close([found, args], [f(*copies), copies])
        assert all(y.untyped_storage().nbytes() == y.nbytes for y in found)
    assert any(reuses)


def test_what_lastbit_lacks_stays_with_pytorch(graphs):
    def f(x, places):
        z = torch.exp(x * 1j).real + x.sort().values + torch.rand_like(x)
        return z.sin()[places] + x[:0].sum()

    x, function = torch.randn(9), compiled(f)
    results = [(torch.manual_seed(1), g(x, torch.tensor([1, 8])))[1] for g in (function, f)]
    assert_close(*results)
    assert {"exp", "sort", "index", "fused"} <= set(graphs[0])
    with pytest.raises(IndexError, match="out of bounds"):
        function(x, torch.tensor([1, 9]))


def test_an_integer_divisor_of_zero_is_pytorchs_error():
    x = torch.arange(3)
    for divide in operator.floordiv, operator.mod, torch.fmod:
        function = compiled(lambda x, y, divide=divide: divide(divide(x + 7, 4), y))
        same(function(x, x + 1), divide(divide(x + 7, 4), x + 1))
        with pytest.raises(RuntimeError, match="ZeroDivisionError"):
            function(x, x)


def test_sizes_that_depend_on_values():
    def f(x):
        return x[x > 0].exp().sum() + x.sin()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        function = compiled(f)
        for x in torch.randn(9), -torch.rand(9):
            assert_close(function(x), f(x))


@pytest.mark.parametrize("recomputes", [False, True])
def test_dropout(recomputes, torch_device):
    def wrap(f, x):
        return checkpoint(f, x, use_reentrant=False) if recomputes else f(x)

    x = torch.ones(100_000, device=torch_device, requires_grad=True)
    function = compiled(lambda x: wrap(lambda x: F.dropout(x, 0.25) * F.dropout(x, 0.5), x))
    first, second = function(x), function(x)
    assert not torch.equal(first, second)
    assert abs((first != 0).float().mean() - 0.375) < 0.01
    assert_close(first.max().item(), 8 / 3)
    assert_close(torch.autograd.grad(first.sum(), x)[0], 2 * first)
    if not (recomputes and x.is_cuda):  # there AOTAutograd draws, from a generator of its own
        same(*((torch.manual_seed(1), function(x))[1] for _ in range(2)))


def test_long_runs_and_lastbits_own_calls(graphs):
    def f(x):
        for k in range(_backend._MOST_STEPS):
            x = torch.sin(x + k)
        return lb.erfcx(x) * 2

    x = torch.randn(5, dtype=torch.float64)
    assert_close(compiled(f)(x), f(x))
    assert graphs == [["fused", "fused", "run", "fused"]]


def test_the_name_needs_no_import_and_no_compiler(tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (folder := tmp_path / "lastbit-0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: lastbit\nVersion: 0\n")
    groups = project["entry-points"].items()
    lines = ([f"[{group}]", *map("=".join, own.items())] for group, own in groups)
    (folder / "entry_points.txt").write_text("\n".join(itertools.chain(*lines)))
    script = f"""
        import sys
        sys.path.append({str(tmp_path)!r})
        sys.modules["triton"] = None
        import torch

        x = torch.linspace(-5, 5, 999, requires_grad=True)
        y = torch.compile(torch.erf, backend="lastbit")(x)
        y.sum().backward()
        import lastbit as lb
        assert torch.equal(y, lb.erf(x)) and not torch.equal(y, x.erf())
    """
    run_script(script, CXX="absent", PATH="")
