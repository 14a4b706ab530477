"""What DLPack does not tell of a PyTorch tensor, and the libraries' streams."""

from concurrent.futures import ThreadPoolExecutor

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
