"""On a GPU: streams, graphs, contexts, threads, forks and caches."""

import ctypes
import textwrap
from concurrent.futures import ThreadPoolExecutor

import lastbit as lb
import numpy as np
import pytest
from support import Place, Producer, assert_same, random_values, run_script

BUSY_CYCLES = 50_000_000


def run(script, cache):
    prelude = "import os, numpy as np, torch, lastbit as lb\n"
    return run_script(prelude + textwrap.dedent(script), LASTBIT_CACHE_DIR=str(cache))


def test_work_follows_the_current_stream(gpu, rng):
    torch = gpu.module
    values = random_values(rng, "float32", 1 << 20)
    function = lb.fuse(lambda x: (lb.erf(x), lb.sum(x)))
    source, x = gpu.put(values), gpu.put(np.zeros_like(values))
    function(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        x.copy_(source)
        found = [gpu.get(result) for result in function(x)]
    for actual, expected in zip(found, function(values), strict=True):
        assert_same(actual, expected)


def test_a_dlpack_producer_on_its_own_stream_sees_what_was_written(gpu):
    torch = gpu.module

    x = torch.full((1000,), 4.0, device="cuda")
    lb.sqrt_(Producer(x.clone()))
    torch.cuda.synchronize()
    torch.cuda._sleep(BUSY_CYCLES)  # on the default stream, which lastbit will use
    with torch.cuda.stream(torch.cuda.Stream()):
        lb.sqrt_(Producer(x))
        assert (x == 2).all()


@pytest.mark.parametrize(
    "call",
    [lb.erf, lb.sum, lb.fuse(lambda x: x - lb.sum(x)), lambda x: lb.bernoulli(x, seed=1)],
    ids=["single", "sum", "fused", "draw"],
)
def test_a_dlpack_producer_may_reuse_an_input_when_the_call_returns(call, gpu, rng):
    torch = gpu.module
    pytest.importorskip("cupy")
    values = rng.random(100_000, "float32")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = gpu.put(values)
        call(Producer(x)), x.clone().zero_()  # loading a kernel would wait for the GPU
        with torch.cuda.stream(torch.cuda.default_stream()):  # which lastbit will use
            torch.cuda._sleep(10 * BUSY_CYCLES)
        result = call(Producer(x))
        x.zero_()
    torch.cuda.synchronize()
    assert_same(result.get(), call(values))


@lb.fuse
def many_numbers(x):
    for k in range(600):
        x = x + k / 64
    return x


# Each needs scratch memory: for partial sums, a local array, a copy of an overlapping input, a
# table of its own, or its arguments.
WITH_SCRATCH = {
    "sum": lambda x, half: lb.sum(x),
    "local": lambda x, half: lb.fuse(lambda v: lb.exp(v)[1:] - lb.sum(v))(x),
    "overlap": lambda x, half: lb.neg((y := lb.clone(x))[:-1], out=y[1:]),
    "table": lambda x, half: lb.mvlgamma(half, 2),
    "arguments": lambda x, half: many_numbers(x),
}


@pytest.mark.parametrize("case", WITH_SCRATCH)
@pytest.mark.parametrize("kind", ["cuda", "cupy", "producer"])
def test_a_graph_owns_its_scratch_memory(case, kind, gpu, rng):
    torch, cupy = gpu.module, pytest.importorskip("cupy")
    place = Place("cuda" if kind == "cuda" else "cupy")
    wrap = Producer if kind == "producer" else lambda x: x
    values = [rng.uniform(1, 2, 5_000_000).astype(dtype) for dtype in ("f4", "f2")]
    work = WITH_SCRATCH[case]
    expected = work(*values)
    torch.cuda.empty_cache()
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc), cupy.cuda.Stream(non_blocking=True) as stream:
        arrays = [place.put(x) for x in values]
        torch.cuda.synchronize()
        if place.is_torch:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                result = work(*arrays)
            replay = graph.replay
            torch.cuda.empty_cache()
        else:
            stream.begin_capture()
            result = work(*map(wrap, arrays))
            replay = stream.end_capture().launch
        # Others take all the memory that is free in the pools.
        others, size = [torch.zeros(1 << k, device="cuda") for k in range(7, 25)], 1 << 25
        while size >= 512:
            free = pool.free_bytes()
            others.append(cupy.zeros(size, "u1"))
            if pool.free_bytes() >= free:
                size //= 2
        torch.cuda.synchronize()
        for _ in range(2):
            replay()
            torch.cuda.synchronize()
            assert not any(other.any() for other in others)
            assert_same(place.get(result), expected)


def test_first_use_under_graph_capture(gpu, tmp_path):
    script = """
        @lb.fuse
        def many_numbers(x):
            for k in range(600):
                x = x + k / 64
            return x

        def work(x, half):
            return lb.erf(x), lb.log(half), lb.mvlgamma(half, 2), lb.sum(x), many_numbers(x)

        x = torch.zeros(5_000_000, device="cuda")
        half = x.half()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = work(x, half)
        for _ in range(2):
            half.copy_(x.uniform_(1, 2))
            graph.replay()
            for found, expected in zip(results, work(x.cpu(), half.cpu())):
                assert torch.equal(found.cpu(), expected)
    """
    run(script, tmp_path)


def test_the_callers_context_is_left_alone(gpu, rng):
    driver = ctypes.CDLL("libcuda.so.1")
    values = random_values(rng, "float32", 1000)
    x, out = gpu.put(values), gpu.put(values)

    def context():
        current = ctypes.c_void_p()
        assert driver.cuCtxGetCurrent(ctypes.byref(current)) == 0
        return current.value

    def in_a_context_of_its_own():
        own = ctypes.c_void_p()
        assert driver.cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
        lb.erf(x, out=out)
        after = context()
        driver.cuCtxDestroy_v2(own)
        return after == own.value

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(in_a_context_of_its_own).result()
    assert_same(gpu.get(out), lb.erf(values))


def test_many_threads_compile_and_call(gpu, rng):
    torch = gpu.module
    values = random_values(rng, "float16", (300, 300))
    functions = [lb.asinh, lb.cosh, lb.fuse(lambda x: lb.sum(x * 3 - x.T, 0))]

    def work(k):
        with torch.cuda.stream(torch.cuda.Stream()):
            return gpu.get(functions[k % 3](gpu.put(values)))

    with ThreadPoolExecutor(12) as pool:
        for k, found in enumerate(pool.map(work, range(120))):
            assert_same(found, functions[k % 3](values))


def test_a_forked_child_is_told_why(gpu, tmp_path):
    script = """
        x = torch.ones(8, device="cuda")
        for _ in range(2):  # the parent has used CUDA only through PyTorch, and then itself
            if os.fork() == 0:
                try:
                    lb.erf(x, out=x)
                except RuntimeError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()
            lb.erf(x, out=x)
    """
    assert run(script, tmp_path).count("'spawn'") == 2


def test_new_sizes_and_numbers_compile_nothing_and_damage_is_repaired(gpu, tmp_path):
    script = """
        for size in 1, 2, 77, 4096, 1_000_003:
            x = torch.rand(size, device="cuda")
            assert torch.equal(lb.mul(x, size / 7).cpu(), lb.mul(x.cpu(), size / 7))
    """
    run(script, tmp_path)
    (entry,) = (tmp_path / "kernels").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    run(script, tmp_path)
    assert len(entry.read_bytes()) == len(whole)


def test_compiling_side_by_side_makes_only_the_kernels_that_run(gpu, tmp_path):
    script = """
        x = torch.rand(3, 100_000, device="cuda")
        centred = lb.fuse(lambda x: x - lb.sum(lb.exp(x), 1, keepdims=True))
        assert torch.equal(centred(x).cpu(), centred(x.cpu()))
    """
    run(script, tmp_path)
    assert len(list((tmp_path / "kernels").iterdir())) == 3  # terms, partial sums, differences


def test_the_call_after_running_out_of_memory_works(gpu):
    one = gpu.put(np.ones(1, np.float32))
    with pytest.raises((MemoryError, gpu.module.OutOfMemoryError)):
        lb.neg(one.expand(1 << 40))
    assert gpu.get(lb.neg(one)).tolist() == [-1]


def test_kernels_are_unloaded_beside_queued_work_and_graphs(gpu, tmp_path):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        from itertools import product

        def view(rank, steps):
            # Each rank, and each choice of inner steps, has a kernel of its own.
            strides = [256 + 16 * k for k in range(rank, 1, -1)]
            return [memory.as_strided([2] * (rank - 1) + [64], [*strides, step], 16 * k)
                    for k, step in enumerate(steps)]

        def fma(case):
            x, y, z = view(*case)
            return lb.fma(x, y, z), torch.addcmul(z, x, y)

        memory = torch.randint(9, (1 << 16,), device="cuda").float()
        cases = [(rank, steps) for rank in range(2, 14) for steps in product(range(3), repeat=3)]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            replayed = fma(cases[0])
        with ThreadPoolExecutor(8) as pool:
            results = list(pool.map(fma, cases[1:]))
        assert len(os.listdir(os.environ["LASTBIT_CACHE_DIR"] + "/kernels")) > 256 + 32
        torch.cuda._sleep(2_000_000_000)  # from the disk, the next come and go while this runs
        results += map(fma, cases[1:])
        graph.replay()
        assert all(torch.equal(*pair) for pair in [replayed, *results])
    """
    run(script, tmp_path)


def test_a_reset_gpu_is_named(gpu, tmp_path):
    script = """
        import ctypes
        x = torch.ones(8, device="cuda")
        lb.erf_(x)
        driver = ctypes.CDLL("libcuda.so.1")
        assert driver.cuDevicePrimaryCtxReset_v2(0) == 0
        for _ in range(2):  # while it has no context, and with a new one
            try:
                lb.erf_(x)
            except RuntimeError as error:
                print(error, flush=True)
            assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0
        os._exit(0)
    """
    assert run(script, tmp_path).count("cuda:0 was reset") == 2


def test_more_than_two_billion_elements(gpu):
    torch, side = gpu.module, 46_344
    if torch.cuda.mem_get_info()[0] < 16 * side**2:
        pytest.skip("needs 32 GiB on the GPU")
    x = torch.rand(side, side, device="cuda")
    y = lb.erf(x)
    for rows in slice(2), slice(-9, None):  # the second has element 2^31
        assert_same(gpu.get(y[rows]), lb.erf(gpu.get(x[rows])))
        assert_same(gpu.get(lb.sum(x, 1)[rows]), lb.sum(gpu.get(x[rows]), 1))
        assert_same(gpu.get(lb.sum(x, 0)[rows]), lb.sum(gpu.get(x[:, rows]), 0))
    assert torch.equal(lb.erf(x.T, out=torch.empty_like(x)), y.T)
    last = lb.uniform_like(np.empty(side, np.float32), seed=1, offset=side * (side - 1))
    assert_same(gpu.get(lb.uniform_like(x, seed=1)[-1]), last)
