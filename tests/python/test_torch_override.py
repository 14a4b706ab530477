"""lastbit.torch.override, against PyTorch's own samples and lastbit's own calls."""

import sys
import threading
import warnings
from collections import Counter

import lastbit as lb
import pytest
import torch
from lastbit.torch._routes import _ROWS, routes
from support import op_infos, run_script
from support import same_tensors as same
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.checkpoint import checkpoint

F = torch.nn.functional
FORWARD = [route for route in routes().values() if "backward" not in route.formula]
OPERATORS = sorted({r.overload.overloadpacket.__name__.removesuffix("_") for r in FORWARD})
FUNCTIONS = [route for route in FORWARD if route.formula not in _ROWS]

# Where lastbit differs on purpose: which arguments, its result for them, and why.
DIFFERENCES = {
    "gelu": (torch.isinf, F.relu, "the limit, where PyTorch multiplies inf by 0"),
    "silu": (torch.isinf, F.relu, "the limit, where PyTorch multiplies inf by 0"),
    "mvlgamma": (lambda x, p: x <= (p - 1) / 2, lambda x: x * torch.nan, "outside the domain"),
    **dict.fromkeys(
        ["igamma", "igammac"],
        (lambda a, x: a.isnan() | x.isnan(), lambda a: a * torch.nan, "NaN, also beside an inf"),
    ),
}
# PyTorch loses digits in these, so its float64 result is the reference.
LOSE_DIGITS = {
    "polygamma": "it rounds pi x in the reflection formula",
    "logit": "it rounds x / (1 - x) before the logarithm",
    "special_ndtr": "its 1 + erf cancels for negative x",
    "nansum": "it rounds partial sums to 16 bits",
    "_log_softmax": "it rounds the sum of a confident class to 1",
    "native_layer_norm": "it subtracts mean * rstd from x * rstd",
    "special_erfcx": "it rounds x * x before the exponential",
}


@pytest.fixture(params=OPERATORS)
def infos(request):
    name = request.param
    names = {name.replace("special_", "special."), f"nn.functional.{name.replace('_', '')}"}
    names |= {name.lstrip("_").replace("linalg_", "linalg."), f"nn.functional.{name}"}
    found = [info for info in op_infos() if info.name in names]
    assert found
    return name, found


def samples_of(info, device):
    """x, args, kwargs, and whether to try every form. On a GPU each dtype costs a compilation."""
    dtypes = [torch.float64]
    if device == "cpu":
        dtypes += [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.complex64]
    for dtype in (d for d in dtypes if info.supports_dtype(d, device)):
        for sample in info.sample_inputs(device, dtype):
            yield sample.input, sample.args, sample.kwargs, True
            if "softplus" in info.name:  # all of them set beta
                yield sample.input, (), {}, True
    if (
        device == "cpu" and "Ufunc" in type(info).__name__
    ):  # with small, large, infinite and NaN values
        for sample in info.reference_inputs(device, torch.float32):
            if torch.as_tensor(sample.input).numel() < 10_000:
                yield sample.input, sample.args, sample.kwargs, False


def reference(name, info, x, args, kwargs):
    """PyTorch's result, but for the differences above."""
    expected = info(x, *args, **kwargs)
    is_routed = name != "logit" or not (args or kwargs)
    if name in LOSE_DIGITS and is_routed and not x.is_complex():
        wide = [y.double() if isinstance(y, torch.Tensor) else y for y in (x, *args)]
        expected = tree_map(lambda a, b: a.to(b.dtype), info(*wide, **kwargs), expected)
    if name == "special_zeta":  # PyTorch subtracts the infinite terms of two poles
        s, q = torch.as_tensor(x), torch.as_tensor(args[0])
        overflows = expected.isnan() & (s > 1) & (s % 2 == 1) & (q < 0)
        expected = torch.where(overflows, (q - q.round()) * torch.inf, expected).to(expected.dtype)
        # It also multiplies an overflow by an underflow where the sum is 0.
        expected = torch.where(expected.isnan() & (s >= 1e20) & (q > 1), 0, expected)
        expected = torch.where(s.isnan(), torch.nan, expected)  # also at a pole in q
    if name == "polygamma" and (n := (*args, *kwargs.values())[0]) > 0:
        expected = torch.where(x == torch.inf, 0, expected)  # the limit
        is_pole = (
            (x <= 0) & (x == x.floor()) & (x.isfinite() | (n > 1))
        )  # where its sine is not quite 0
        expected = torch.where(is_pole, (-1) ** (n + 1) * torch.inf, expected)
    if name in DIFFERENCES and not x.is_complex():
        applies, ours, _ = DIFFERENCES[name]
        where = applies(x, *args, **kwargs) if args or name == "mvlgamma" else applies(x)
        expected = torch.where(where, ours(x.to(expected.dtype)), expected)
    return expected


def forms(info, x, args, kwargs, in_every_form):
    yield (y := info(x, *args, **kwargs))
    if isinstance(y, tuple):
        return
    fits = isinstance(x, torch.Tensor) and (x.shape, x.dtype) == (y.shape, y.dtype)
    if in_every_form and info.inplace_variant and fits:
        yield info.inplace_variant(x.clone(), *args, **kwargs)
    if in_every_form and info.supports_out and (args or kwargs or "Ufunc" in type(info).__name__):
        yield info(x, *args, **kwargs, out=torch.empty_like(y))
        yield info(x, *args, **kwargs, out=y.new_empty(0))


def test_pytorchs_samples(infos, torch_device):
    name, found = infos
    cases = [(info, *sample) for info in found for sample in samples_of(info, torch_device)]
    with lb.torch.override() as calls:
        results = [list(forms(*case)) for case in cases]
    assert any(label.startswith(f"aten::{name}") for label in calls)
    for case, found in zip(cases, results, strict=True):
        expected = [reference(name, *case[:-1])] * len(found)
        assert_close(found, expected, equal_nan=True, msg=lambda text, c=case: f"{text}\n{c[1:]}")
        theirs = tree_leaves(case[0](case[1], *case[2], **case[3]))[0]
        assert tree_leaves(found)[0].is_contiguous() or not theirs.is_contiguous()


def error_of(function, *args, **kwargs):
    with pytest.raises(Exception, match=r".") as caught:
        function(*args, **kwargs)
    return caught.type, str(caught.value)


def test_pytorchs_errors(torch_device):
    names = {name.replace("special_", "special.").lstrip("_") for name in OPERATORS}
    names |= {f"nn.functional.{name}" for name in names}
    infos = [info for info in op_infos() if info.name in names and info.error_inputs_func]
    cases = [(info, x.sample_input) for info in infos for x in info.error_inputs(torch_device)]

    def errors():
        return [error_of(info, x.input, *x.args, **x.kwargs) for info, x in cases]

    expected = errors()
    with lb.torch.override():
        assert errors() == expected
    assert len(expected) > 20


def test_pytorchs_samples_have_right_gradients(infos, torch_device):
    with lb.torch.override() as calls:
        for info in infos[1]:
            if not info.supports_dtype(torch.float64, torch_device):
                continue
            if not info.supports_autograd:
                pytest.skip("PyTorch has no derivative for it")
            for sample in info.sample_inputs(torch_device, torch.float64, requires_grad=True):
                if sample.kwargs.get("dtype") not in (None, torch.float64):
                    continue

                def f(*args, info=info, kwargs=sample.kwargs):
                    return tree_leaves(info(*args, **kwargs))[0]

                args = (sample.input, *sample.args)
                assert gradcheck(f, args, fast_mode=True, check_forward_ad=info.supports_forward_ad)
                if info.name == "native_layer_norm" and sample.args[1] is None:
                    continue  # PyTorch's second derivative forgets a bias that has no weight
                assert not info.supports_gradgrad or gradgradcheck(f, args, fast_mode=True)
    assert calls


@pytest.mark.parametrize("route", FUNCTIONS, ids=lambda route: route.overload.name()[6:])
def test_each_overload_gives_lastbits_bits(route, torch_device):
    x = torch.linspace(1.1, 1.9, 64, dtype=torch.float64, device=torch_device)
    x -= 0 if route.formula in ("acosh", "mvlgamma") else 1
    args, operands, options = [], [], {}
    for parameter in route.overload._schema.arguments:
        if parameter.is_out:
            options[parameter.name] = torch.empty_like(x)
        elif not parameter.has_default_value():
            is_tensor = isinstance(parameter.type, torch.TensorType)
            value = x.roll(len(args)) if is_tensor else {"n": 1, "p": 2}.get(parameter.name, 0.3)
            args.append(value)
            operands += [value] * (parameter.name != "n")
    function = {"polygamma": "trigamma", "scalar_power": "pow"}.get(route.formula, route.formula)
    expected = getattr(lb, function)(*operands)
    with lb.torch.override() as calls:
        same(route.overload(*args, **options), expected)
    assert calls == {route.overload.name(): 1}


def test_other_names_are_routed(torch_device):
    x = torch.linspace(0.1, 0.9, 64, device=torch_device)
    special = torch.special
    with lb.torch.override() as calls:
        for f in torch.arcsin, special.expit, special.gammaln, special.psi, torch.nn.Softplus():
            f(x)
        2**x, special.multigammaln(x + 1, 2), special.polygamma(0, x), torch.nn.SiLU(True)(x)
    assert calls.total() == 9


def test_numbers_have_pytorchs_dtypes(torch_device):
    x = torch.tensor([0.3, 2.0], device=torch_device)
    tensors = [x, x[0], x.half(), x.double()[0], x.long() + 1, x.int()[1]]
    others = [
        3,
        0.7,
        *(torch.tensor(2, dtype=t) for t in (torch.int64, torch.float32, torch.float64)),
    ]

    def results():
        return [(a / b, torch.div(b, a), torch.xlogy(a, b), b**a) for a in tensors for b in others]

    expected = [results(), torch.div(1, 2), torch.div(1.0, 2.0)]
    with lb.torch.override():
        assert_close([results(), torch.div(1, 2), torch.div(1.0, 2.0)], expected)
    with lb.torch.override() as calls:
        same(x[0] / 0.7, lb.div(x, 0.7)[0])
        same([x**2, x**0.5, x**-0.5, x**3], [x * x, lb.sqrt(x), lb.rsqrt(x), lb.pow(x, 3)])
    assert calls == {"aten::div.Tensor": 1, "aten::pow.Tensor_Scalar": 4}


ROWS = {
    "sum": (lambda x: x.sum((0, 2)), lambda x: lb.sum(x, (0, 2))),
    "mean": (torch.mean, lb.mean),
    "var": (lambda x: x.var(1), lambda x: lb.var(x, 1, correction=1)),
    "logsumexp": (lambda x: x.logsumexp(-1), lambda x: lb.logsumexp(x, -1)),
    "softmax": (lambda x: x.softmax(1), lambda x: lb.softmax(x, 1)),
    "log_softmax": (lambda x: x.log_softmax(-1), lb.log_softmax),
    "cumsum": (lambda x: x.cumsum(-1), lb.cumsum),
    "logcumsumexp": (lambda x: x.logcumsumexp(-1), lb.logcumsumexp),
    "layer_norm": (f := lambda x: F.layer_norm(x, x.shape[2:], x[0, 0], x[0, 1]), lb.fuse(f)),
    "rms_norm": (f := lambda x: F.rms_norm(x, x.shape[2:], x[0, 0]), lb.fuse(f)),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), lb.gelu_tanh),
}


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_rows_have_lastbits_bits_and_pytorchs_order(name, dtype, torch_device):
    theirs, ours = ROWS[name]
    x = torch.randn(300, 3, 50, dtype=dtype).permute(1, 2, 0)
    with lb.torch.override() as calls:
        y = theirs(x.to(torch_device))
    assert calls.total() == 1
    same(y.cpu(), ours(x))
    assert y.is_contiguous() or not theirs(x).is_contiguous()


@pytest.mark.parametrize("name", ROWS)
def test_gradients_of_rows_are_those_of_one_thread_of_the_cpu(name, torch_device, set_threads):
    x = torch.randn(40, 9, 700)

    def gradient(device, threads):
        set_threads(threads)
        leaf = x.to(device).requires_grad_()
        y = ROWS[name][0](leaf)
        return torch.autograd.grad(y, leaf, y.detach().cos())[0].cpu()

    with lb.torch.override():
        same(gradient(torch_device, 3), gradient("cpu", 1))


def test_a_batch_of_one_row_has_its_bits_in_one_launch(torch_device):
    x = torch.randn(3, 1000)
    for f in lambda x: x.log_softmax(1), lambda x: F.layer_norm(x, (1000,)), lambda x: x.mean(1):
        with lb.torch.override():
            same(f(x[:1].to(torch_device)).cpu(), f(x)[:1])
        assert lb.fuse(f).cuda_source(x[:1]).count("// Pass") == 1


@pytest.mark.parametrize("padding", [None, 3])
def test_the_gradient_of_a_table_is_that_of_the_cpu(padding, torch_device):
    places, factors = torch.randint(7, (40, 30)).t(), torch.randn(30, 40, 5)

    def gradient(device):
        table = torch.zeros(9, 5, device=device, requires_grad=True)
        rows = F.embedding(places.to(device), table, padding)
        return torch.autograd.grad(rows, table, factors.to(device))[0].cpu()

    expected = gradient("cpu")
    with lb.torch.override() as calls:
        same(gradient(torch_device), expected)
    assert calls == {"aten::embedding_dense_backward": 1}


def slopes(function, *args):
    """The first and second derivatives by each argument."""
    args = [x.clone().requires_grad_() for x in args]
    first = torch.autograd.grad(function(*(x * 1 for x in args)).sum(), args, create_graph=True)
    return first, [
        torch.autograd.grad((y + 0 * x).sum(), x, retain_graph=True)
        for x, y in zip(args, first, strict=True)
    ]


@pytest.mark.parametrize(
    "route",
    [r for r in FUNCTIONS if r.written <= 0 and r.formula not in ("nextafter", "polygamma", "div")],
    ids=lambda route: route.overload.name()[6:],
)
def test_derivatives_are_lastbits(route, torch_device):
    """Also in the tails, where formulas from the result have no digit left."""
    x = torch.tensor([1e-9, 0.3, 0.999, 1.5, 12, 19], device=torch_device)
    required = [p for p in route.parameters if not p.has_default_value()]
    tensors = [x, x.roll(1)][: sum(str(p.type) == "Tensor" for p in required)]

    def call(function, *given):
        rest = iter(given)
        return function(*(next(rest) if str(p.type) == "Tensor" else 3 for p in required))

    ours = getattr(lb, route.formula.replace("scalar_power", "pow"))
    expected = slopes(lambda *given: call(ours, *given), *tensors)
    with lb.torch.override():
        found = slopes(lambda *given: call(route.overload, *given), *tensors)
    if route.has_own_derivative or route.formula in ("gelu", "softplus"):
        same(found, expected)
    assert_close(found, expected, rtol=3e-7, atol=0, equal_nan=True)


def test_tails_of_derivatives(torch_device):
    x = torch.tensor([12.0], device=torch_device)
    with lb.torch.override():
        assert_close(slopes(torch.tanh, x)[0][0].item(), 1.510054e-10, rtol=1e-6, atol=0)
        assert_close(slopes(torch.sigmoid, 3 * x)[0][0].item(), 2.319523e-16, rtol=1e-6, atol=0)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x, torch.ones_like(x))
            same(forward_ad.unpack_dual(dual.tanh()).tangent, slopes(lb.tanh, x)[0][0])
        same(torch.vmap(torch.func.grad(torch.tanh))(x), slopes(lb.tanh, x)[0][0])
        same(torch.func.hessian(torch.sigmoid)(x[0]), torch.func.hessian(lb.sigmoid)(x[0]))
        same(torch.func.jacfwd(torch.igamma)(x, x), torch.func.jacfwd(lb.gammainc)(x, x))
        both = [(x / k).double().requires_grad_() for k in (5, 7)]
        assert gradcheck(torch.igamma, both)
        assert gradgradcheck(torch.igamma, both)


def test_an_argument_may_change_where_pytorch_keeps_only_the_result():
    def gradient():
        w = torch.linspace(-1, 1, 5, requires_grad=True)
        x = w * 2
        x += torch.tanh(x) + x.sigmoid()
        return torch.autograd.grad(x.sum(), w)

    expected = gradient()
    with lb.torch.override():
        assert_close(gradient(), expected)


def test_what_lastbit_lacks_stays_with_pytorch(torch_device):
    x = torch.linspace(0.1, 0.9, 64, device=torch_device)
    z = (x * 1j).requires_grad_()

    def lacking():
        yield from (torch.exp(z), torch.logit(x, 0.3), (x * 9).long() ** 2, z**2.5, z / 3, 2**z)
        yield from (z.sum(), z.cumsum(0), z.tanh(), x[:0].softmax(0), x ** (1 + 1j))
        yield from torch.autograd.grad(z.tanh(), z, z)

    def errors():
        yield error_of(torch.atan2, x, x[:3])
        yield error_of(x.long().exp_)
        yield error_of(x.sum, 3)
        yield error_of(F.gelu, x.long())
        yield error_of(torch.exp, x[1:], out=x[:-1])
        yield error_of(x.clone().requires_grad_().tanh_)
        yield error_of(x.expand(2, 64).tanh_)
        yield error_of(F.layer_norm, x, (64,), x[1:])
        yield error_of(torch.empty(1, device=torch_device).expand(2**50).erf)

    expected, refusals = list(lacking()), list(errors())
    with lb.torch.override() as calls:
        same(list(lacking()), expected)
        for found, wanted in zip(errors(), refusals, strict=True):
            assert found[0] is wanted[0]
            assert found[1][:40] == wanted[1][:40]
    assert not calls


def test_exceptions_of_python_code_pass_through():
    class Stop(Exception):
        pass

    def pack(x):
        raise Stop

    x = torch.ones(3, requires_grad=True)
    with lb.torch.override():
        with torch.autograd.graph.saved_tensors_hooks(pack, pack), pytest.raises(Stop):
            x.erf()
        y = checkpoint(lambda x: x.erf().tanh(), x, use_reentrant=False)  # which stops by raising
        same(*(torch.autograd.grad(z.sum(), x) for z in (y, lb.tanh(lb.erf(x)))))


def test_no_python_code_runs_in_a_call(torch_device):
    x = torch.rand(4, 8, device=torch_device)
    w = x[0].clone().requires_grad_()

    entered = []
    with lb.torch.override() as calls:
        sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
        try:
            torch.tanh(x), x.clone().erf_(), x.pow(2), x.div(3)
            F.gelu(torch.layer_norm(x, (8,), w)).softmax(1).tanh().log().mean()
        finally:
            sys.setprofile(None)
    assert calls.total() == 10
    assert not entered


def test_modes_subclasses_and_lazy_signs_are_respected():
    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    class Marked(torch.Tensor):
        pass

    x, seen = torch.linspace(-1, 1, 9), []
    with lb.torch.override():
        with Log():
            y = x.erf()
        negated = torch.complex(x, x).conj().imag
        same([y, negated.erf(), x.to_sparse().erf().to_dense()], [lb.erf(x), -lb.erf(x), lb.erf(x)])
        marked = x.clone().requires_grad_().as_subclass(Marked).erf()
        assert type(marked) is Marked
        assert marked.requires_grad
        assert x.to("meta").erf().is_meta
        assert x.clone().erf_()._version == 1
    assert seen == [torch.ops.aten.erf.default]


def test_compiling_inside_and_then_outside():
    x = torch.linspace(-1, 1, 9, requires_grad=True)
    for context in lb.torch.override(), warnings.catch_warnings(action="error"):
        torch.compiler.reset()
        with context:
            y = torch.compile(lambda x: x.erf(), backend="aot_eager", fullgraph=True)(x)
            assert_close(*(torch.autograd.grad(z.sum(), x) for z in (y, lb.erf(x))))


def test_the_count_is_a_live_counter():
    x = torch.ones(2)
    with lb.torch.override() as calls:
        x.exp()
        assert isinstance(calls, Counter)
        assert dict(calls) == {"aten::exp": 1}
        x.exp()
        assert (calls["aten::exp"], calls["aten::log"]) == (2, 0)
        x.exp()
        calls.clear()
        x.log()
    with lb.torch.override():
        x.sin()
        assert calls.most_common() == [("aten::log", 1)]


def test_it_does_without_the_private_symbols():
    script = """
import torch
import lastbit as lb
from lastbit.torch import _private

_private.SYMBOLS = "absent", "absent"
lb._core.load_pytorch(*_private.libraries())
x = torch.tensor(12.0, requires_grad=True)
with lb.torch.override() as calls:
    assert x.detach().erf() == 1 and torch.autograd.grad(x.tanh(), x)[0] > 0
assert calls == {"aten::erf": 1, "aten::tanh": 1}
"""
    run_script(script)


def test_streams_and_graphs_on_a_gpu(gpu):
    x = torch.rand(1 << 22, device="cuda")

    def work():
        return torch.tanh(x.view(64, -1).cumsum(1).softmax(1) ** 2).sum()

    with lb.torch.override():
        expected, graph = work(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(50_000_000)
            late = x.clone().mul_(2).exp().sum()  # wrong if either ran on another stream
        torch.cuda.synchronize()
        same(late, (x * 2).exp().sum())
        with torch.cuda.graph(graph):
            captured = work()
        graph.replay()
        same(captured, expected)
        before = torch.cuda.memory_allocated()
        y = x.exp()
        assert torch.cuda.memory_allocated() - before == y.nbytes


def test_a_gpu_that_is_not_the_current_one(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("one GPU")
    x = torch.rand(1000)
    with lb.torch.override():
        y = x.to("cuda:1").softmax(0)
    assert (y.device.index, torch.cuda.current_device()) == (1, 0)
    same(y.cpu(), lb.softmax(x))


def test_integers_give_the_default_dtype(torch_device):
    x = torch.tensor([2**24 + 1], device=torch_device)
    torch.set_default_dtype(torch.float64)
    try:
        with lb.torch.override() as calls:
            y = torch.log(x)
    finally:
        torch.set_default_dtype(torch.float32)
    same(y, lb.log(x.double()))
    assert calls.total() == 1


def test_it_nests_reaches_threads_and_is_undone():
    x = torch.linspace(-9, 9, 999)
    before = torch.special.ndtr(x), x.digamma()
    with warnings.catch_warnings(action="error"), lb.torch.override() as calls:
        with pytest.raises(KeyError), lb.torch.override():
            raise KeyError
        thread = threading.Thread(target=x.digamma)
        thread.start()
        thread.join()
        with torch.inference_mode():
            assert torch.special.ndtr(x)[0] > 0 == before[0][0]
    same((torch.special.ndtr(x), x.digamma()), before)
    assert calls == {"aten::digamma": 1, "aten::special_ndtr": 1}


def test_autograd_and_transforms_go_on_as_before():
    def facts():
        x = torch.linspace(-2, 2, 8, requires_grad=True)
        y = (x * 1).exp_()
        slopes = torch.vmap(torch.func.grad(lambda x: torch.special.ndtr(x.sin())))(x.detach())
        with torch.utils.flop_counter.FlopCounterMode(display=False):
            z = F.logsigmoid(y.tanh())
        kept = torch.func.grad(lambda x: (x * 1j).tanh().imag.sum() + x.logit(0.1).sum())(x)
        return y._version, torch.autograd.grad(z.sum(), x), slopes, kept, torch.vmap(torch.erf)(x)

    import torch.utils.flop_counter

    expected = facts()
    with lb.torch.override():
        assert_close(facts(), expected)


def test_captured_tensors_in_a_fused_function(torch_device):
    x = torch.linspace(1, 2, 64, device=torch_device, requires_grad=True)
    with lb.torch.override() as calls:
        y = lb.fuse(lambda a: a * torch.digamma(x))(x)
    same(y, x * lb.digamma(x))
    assert calls == {"aten::digamma": 1}
    assert_close(*(torch.autograd.grad(z.sum(), x) for z in (y, x * lb.digamma(x))))
