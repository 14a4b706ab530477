"""lastbit.torch.override, against PyTorch's own samples and in an unchanged model."""

import importlib.util
import threading
import warnings

import lastbit as lb
import pytest
import torch
from lastbit.torch._override import routes
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

F = torch.nn.functional
OPERATORS = sorted({r.overload.overloadpacket.__name__.removesuffix("_") for r in routes()})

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
    "special_erfcx": "it rounds x * x before the exponential",
}


def need(package):
    """A machine that is there for its GPU may lack it."""
    if torch.cuda.is_available() and importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")


def same(a, b):
    assert_close(a, b, rtol=0, atol=0, equal_nan=True)


@pytest.fixture(scope="module")
def op_db():
    need("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db


@pytest.fixture(params=OPERATORS)
def infos(request, op_db):
    name = request.param
    names = {name.replace("special_", "special."), f"nn.functional.{name.replace('_', '')}"}
    found = [info for info in op_db if info.name in names]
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
            if "softplus" in info.name:  # all of them set beta, which lastbit lacks
                yield sample.input, (), {}, True
    if device == "cpu":  # with small, large, infinite and NaN values
        for sample in info.reference_inputs(device, torch.float32):
            if torch.as_tensor(sample.input).numel() < 10_000:
                yield sample.input, sample.args, sample.kwargs, False


def reference(name, info, x, args, kwargs):
    """PyTorch's result, but for the differences above."""
    expected = info(x, *args, **kwargs)
    is_routed = not args and kwargs.get("eps") is None
    if name == "polygamma":
        is_routed = (*args, *kwargs.values())[0] < 2
    if name in LOSE_DIGITS and is_routed:
        expected = info(x.double(), *args, **kwargs).to(expected.dtype)
    if name == "special_zeta":  # PyTorch subtracts the infinite terms of two poles
        s, q = torch.as_tensor(x), torch.as_tensor(args[0])
        overflows = expected.isnan() & (s > 1) & (s % 2 == 1) & (q < 0)
        expected = torch.where(overflows, (q - q.round()) * torch.inf, expected).to(expected.dtype)
        # It also multiplies an overflow by an underflow where the sum is 0.
        expected = torch.where(expected.isnan() & (s >= 1e20) & (q > 1), 0, expected)
        expected = torch.where(s.isnan(), torch.nan, expected)  # also at a pole in q
    if name in DIFFERENCES and not x.is_complex() and kwargs.get("approximate") != "tanh":
        applies, ours, _ = DIFFERENCES[name]
        where = applies(x, *args, **kwargs) if args or name == "mvlgamma" else applies(x)
        expected = torch.where(where, ours(x.to(expected.dtype)), expected)
    return expected


def forms(info, x, args, kwargs, in_every_form):
    yield (y := info(x, *args, **kwargs))
    fits = isinstance(x, torch.Tensor) and (x.shape, x.dtype) == (y.shape, y.dtype)
    if in_every_form and info.inplace_variant and fits:
        yield info.inplace_variant(x.clone(), *args, **kwargs)
    if in_every_form and info.supports_out:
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


def test_pytorchs_samples_have_right_gradients(infos, torch_device):
    with lb.torch.override() as calls:
        for info in infos[1]:
            if not info.supports_dtype(torch.float64, torch_device):
                continue
            if not info.supports_autograd:
                pytest.skip("PyTorch has no derivative for it")
            for sample in info.sample_inputs(torch_device, torch.float64, requires_grad=True):
                kwargs = {} if "softplus" in info.name else sample.kwargs

                def f(*args, info=info, kwargs=kwargs):
                    return info(*args, **kwargs)

                args = (sample.input, *sample.args)
                assert gradcheck(f, args, fast_mode=True, check_forward_ad=info.supports_forward_ad)
                assert gradgradcheck(f, args, fast_mode=True)
    assert calls


@pytest.mark.parametrize("route", routes(), ids=lambda route: route.overload.name()[6:])
def test_each_overload_gives_lastbits_bits(route, torch_device):
    x = torch.linspace(1.1, 1.9, 64, dtype=torch.float64, device=torch_device)
    x -= 0 if route.function in ("acosh", "mvlgamma") else 1
    args, operands, options = [], [], {}
    for parameter in route.overload._schema.arguments:
        if parameter.is_out:
            options[parameter.name] = torch.empty_like(x)
        elif not parameter.has_default_value():
            is_tensor = isinstance(parameter.type, torch.TensorType)
            value = x.roll(len(args)) if is_tensor else {"n": 1, "p": 2}.get(parameter.name, 0.3)
            args.append(value)
            operands += [value] * (parameter.name != "n")
    expected = getattr(lb, route.function.replace("polygamma", "trigamma"))(*operands)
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


def test_what_lastbit_lacks_stays_with_pytorch(torch_device):
    x = torch.linspace(0.1, 0.9, 64, device=torch_device)

    def lacking():
        yield from (torch.exp(x * 1j), torch.polygamma(2, x), torch.logit(x, 0.3), F.softplus(x, 2))
        yield from (F.gelu(x, approximate="tanh"), (x * 9).long() ** 2, (x * 1j) ** 2.5, x.sqrt())

    expected = list(lacking())
    with lb.torch.override() as calls:
        same(list(lacking()), expected)
        with pytest.raises(RuntimeError, match="must match the size"):
            torch.atan2(x, x[:3])
        with pytest.raises(RuntimeError, match="can't be cast"):
            x.long().exp_()
    assert not calls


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
        return y._version, torch.autograd.grad(z.sum(), x), slopes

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


def test_distilgpt2_gives_the_same_tokens(torch_device):
    need("transformers")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    try:
        model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").to(torch_device)
    except OSError:
        if torch.cuda.is_available():
            pytest.skip("the model cannot be downloaded")
        raise
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    prompt = tokenizer("The last bit of a float is", return_tensors="pt").to(torch_device)
    activations = []
    gelu = model.transformer.h[0].mlp.act
    gelu.register_forward_hook(lambda _, args, result: activations.append((args[0], result)))

    def generate():
        activations.clear()
        return model.generate(**prompt, max_new_tokens=12, do_sample=False, pad_token_id=0)

    expected, (_, theirs) = generate(), activations[0]
    with lb.torch.override() as calls:
        tokens, (x, ours) = generate(), activations[0]
    assert tokens.tolist() == expected.tolist()
    assert calls["aten::tanh"] == calls["aten::pow.Tensor_Scalar"] == 12 * model.config.n_layer
    same(ours, 0.5 * x * (1 + lb.tanh((2 / torch.pi) ** 0.5 * (x + 0.044715 * lb.pow(x, 3)))))
    assert not torch.equal(ours, theirs)
