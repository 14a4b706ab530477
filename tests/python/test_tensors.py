"""What DLPack does not tell of a PyTorch tensor, and the libraries' streams."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import lastbit as lb
import numpy as np
import pytest
from support import run_script

torch = pytest.importorskip("torch")


@pytest.fixture(params=["single", "fused"])
def add(request):
    return lb.add if request.param == "single" else lb.fuse(lambda x, y: x + y)


def test_the_negation_bit(add):
    z = torch.tensor([1 + 2j, 3 + 4j])
    x = z.conj().imag
    assert x.is_neg()
    assert add(x, 1).tolist() == [-1, -3]
    assert add(x, 1, out=x) is x
    assert (x.tolist(), z.imag.tolist()) == ([-1, -3], [1, 3])


def test_writes_count_as_versions(add):
    x, out = torch.ones(3), torch.ones(3)
    add(x, 1, out=out)
    assert (x._version, out._version) == (0, 1)
    lb.fuse(lambda a, b: a.mul_(b))(x, out)
    lb.zero_(x[1:])
    assert (x._version, out._version) == (2, 1)


def test_parameters_and_inference_mode(add):
    p = torch.nn.Parameter(torch.ones(3))
    with torch.no_grad():
        assert type(add(p, 1)) is torch.Tensor
        assert add(p, 1, out=p) is p
    with torch.inference_mode():
        y = add(p, 1)
        assert y.is_inference()
        assert add(y, 1, out=y).tolist() == [4, 4, 4]


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_subclasses_keep_their_type(add):
    class Image(torch.Tensor):
        pass

    result = add(torch.ones(3).as_subclass(Image), torch.ones(3))
    assert (type(result), result.tolist()) == (Image, [2, 2, 2])


def test_results_are_ordinary_tensors(add):
    result = add(torch.ones(3), np.float64(2))
    assert result.dtype == torch.float32
    assert result.resize_(100)[:3].tolist() == [3, 3, 3]
    assert add(torch.ones(0, 3), 1).shape == (0, 3)
    assert lb.copy(np.float64(2.5), out=torch.arange(2)).tolist() == [2, 2]
    assert lb.mul_(torch.ones(2), np.float32(3)).tolist() == [3, 3]


@pytest.mark.parametrize("add", [lb.add, lb.fuse(lambda x, y: lb.add(x, y))])
def test_tensors_without_plain_memory_are_refused(add):
    x = torch.ones(3)
    for tensor, error, cause in [
        (x.to(torch.complex64), TypeError, "complex64"),
        (x.to(torch.float8_e4m3fn), TypeError, "float8_e4m3fn"),
        (x.to_sparse(), TypeError, "sparse"),
    ]:
        with pytest.raises(error, match=cause):
            add(tensor, 1)
    with pytest.raises(ValueError, match="overlaps itself"):
        add(x, 1, out=torch.ones(1).expand(3))


def test_work_is_ordered_on_the_current_stream(library, add):
    if not library.on_gpu:
        pytest.skip("the CPU has no streams")
    x = library.put(np.zeros(1 << 24, np.float32))
    add(x, 1)
    torch.cuda.synchronize()
    cuda = library.module.cuda
    with cuda.stream(cuda.Stream()) if library.is_torch else cuda.Stream(non_blocking=True):
        for _ in range(100):
            x += 1
            x = add(x, 1)
        assert (library.get(x) == 200).all()


def test_threads_never_share_a_fresh_seed():
    x = torch.empty(2, dtype=torch.float64)
    with ThreadPoolExecutor(4) as pool:
        draws = pool.map(lambda _: [lb.uniform_like(x)[0].item() for _ in range(500)], range(4))
        assert len({value for each in draws for value in each}) == 2000


def test_a_first_draw_in_inference_mode_leaves_later_ones_working():
    run_script("""
        import torch, lastbit as lb

        with torch.inference_mode():
            lb.uniform_like(torch.ones(1))
        assert 0 < lb.uniform_like(torch.ones(1)) < 1
    """)


def test_zero_tensors_and_their_slices(add):
    zeros = torch._efficientzerotensor(6)
    for x in zeros, zeros[2:], zeros[3]:
        assert torch.equal(add(x, 1), torch.ones(x.shape))
        assert lb.sum(x) == 0
        with pytest.raises(ValueError, match="zero tensor, which is immutable"):
            add(torch.ones(x.shape), 1, out=x)


def test_a_gradient_penalty_through_a_zero_tensor():
    def penalty(tanh):
        x = torch.linspace(-1, 2, 4, requires_grad=True)
        (g,) = torch.autograd.grad(torch.cat([x, tanh(x)]).abs().sum(), x, create_graph=True)
        return torch.autograd.grad(g.square().sum(), x)

    torch.testing.assert_close(penalty(lb.tanh), penalty(torch.tanh))


@pytest.mark.parametrize("size", [0, 20])
@pytest.mark.parametrize("tracked", [False, True])
def test_freed_and_shrunk_storage_is_refused(add, size, tracked, torch_device):
    whole, good = torch.ones(8, device=torch_device), torch.ones(4, device=torch_device)
    parts = whole[2:6].requires_grad_(tracked), whole[4:], whole[::2]
    whole.untyped_storage().resize_(size)
    for call in (
        lambda: add(parts[0], 1),
        lambda: add(good, 1, out=parts[1]),
        lambda: lb.sum(parts[2]),
        lambda: lb.bernoulli(parts[1]),
    ):
        with pytest.raises(ValueError, match=f"freed or resized to {size} bytes"):
            call()


def test_functional_wrappers(add):
    def f(x, add):
        y = x.clone()
        y[1:].mul_(2)  # pending until something reads y
        add(y[2:], x[2:], out=y[2:])
        return add(y[1:], 1).square()

    x, functionalize = torch.arange(4.0), torch.func.functionalize
    assert torch.equal(functionalize(partial(f, add=add))(x), f(x, torch.add))
    assert torch.equal(torch.vmap(functionalize(add))(x, x), 2 * x)
    assert torch.equal(functionalize(torch.vmap(add))(x, x), 2 * x)
    slope = torch.func.grad(torch.func.functionalize(lambda x: add(x[1:], x[1:]).sum()))(x)
    assert slope.tolist() == [0, 2, 2, 2]
    wrapped = torch._to_functional_tensor(x)
    assert torch._from_functional_tensor(add(wrapped[1:], 1)).tolist() == [2, 3, 4]


class Doubled(torch.Tensor):
    """Stands for twice the values that it holds."""

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            args = [
                2 * x if isinstance(x, cls) and function.__name__ != "__get__" else x for x in args
            ]
            return function(*args, **kwargs or {})


def test_a_subclass_with_its_own_torch_function_gets_the_call(add):
    x = torch.ones(3).as_subclass(Doubled)
    assert add(x, 1).tolist() == torch.add(x, 1).tolist() == [3, 3, 3]
    assert add(1, x, out=torch.empty(3)).tolist() == [3, 3, 3]
    assert lb.sum(x) == 6

    class Closed(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if function.__name__ != "__get__":
                return NotImplemented
            return super().__torch_function__(function, types, args, kwargs)

    with pytest.raises(TypeError, match="Closed"):
        add(torch.ones(3).as_subclass(Closed), 1)


def test_function_modes_see_the_operator(add):
    class Log(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    seen, x = [], torch.ones(3, requires_grad=True)
    with Log():
        y = add(x, x)
    assert seen.count(torch.ops.lastbit.run.default) == 1
    assert (y.tolist(), torch.autograd.grad(y.sum(), x)[0].tolist()) == ([2, 2, 2], [2, 2, 2])
    with torch.device("meta"):
        assert add(x, 1).tolist() == [2, 2, 2]


@pytest.mark.parametrize("default", ["float64", "bfloat16", "float16", "float32"])
def test_the_default_dtype(default, torch_device):
    x = torch.tensor([2**24 + 1 if default == "float64" else 7], device=torch_device)
    formulas = [lambda x: x / 3, lambda x: x * 0.5, lambda x: torch.sqrt(x > 0)]
    formulas += [lambda x: torch.where(x > 0, 0.1, x)]
    torch.set_default_dtype(getattr(torch, default))
    try:
        for f in formulas:
            # On a GPU, PyTorch divides by a number less exactly, through its reciprocal.
            torch.testing.assert_close(lb.fuse(f)(x).cpu(), f(x.cpu()), rtol=0, atol=0)
            assert lb.fuse(f)(x.to("meta")).dtype == f(x).dtype
        assert torch.equal(lb.div(x, 3).cpu(), x.cpu() / 3)
        assert lb.exp(x).dtype == lb.uniform_like(x).dtype == torch.get_default_dtype()
    finally:
        torch.set_default_dtype(torch.float32)


def test_an_old_pytorch_is_named():
    run_script("""
        import pytest, torch, lastbit as lb

        torch.__version__ = "2.9.1+cu128"
        with pytest.raises(ImportError, match="2.11 or later, and this is 2.9.1"):
            lb.exp(torch.ones(1))
    """)
