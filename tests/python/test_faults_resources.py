"""Floating-point modes, memory, sizes, and a missing or wrong GPU driver."""

import contextlib
import ctypes
import platform
import re
import subprocess
from pathlib import Path

import lastbit as lb
import numpy as np
import pytest
from support import FLOATS, assert_same, run_script, special_values

MXCSR_WORD = 7  # in glibc's fenv_t
MODES = {"flush": 0x8040, "down": 0x2000, "up": 0x4000, "toward zero": 0x6000}


@contextlib.contextmanager
def float_mode(bits):
    libm = ctypes.CDLL("libm.so.6")
    before, wanted, after = ((ctypes.c_uint32 * 8)() for _ in range(3))
    libm.fegetenv(before)
    wanted[:] = before[:]
    wanted[MXCSR_WORD] |= bits
    libm.fesetenv(wanted)
    try:
        yield
        libm.fegetenv(after)
    finally:
        libm.fesetenv(before)
    assert after[MXCSR_WORD] >> 6 == wanted[MXCSR_WORD] >> 6  # under that are the flags


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets MXCSR")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_callers_float_mode_is_ignored_and_kept(dtype, mode, rng, set_threads):
    set_threads(3)
    special = special_values(dtype)
    x = np.concatenate([special, rng.standard_normal(100_000).astype(dtype)])
    tiny = np.array([1], f"u{dtype.itemsize}").view(dtype)[0]
    step = lb.fuse(lambda v, number: lb.expm1(v) * 0.1 + number)
    calls = [
        lambda: lb.expm1(x),
        lambda: lb.div(special, 3),
        lambda: lb.add(special, 1e-40),
        lambda: lb.add(special, 2**62 + 1),
        lambda: lb.add(special, tiny),
        lambda: lb.astype(x, "float16"),
        lambda: lb.log1p(5e-324),
        lambda: step(x, 1e-40),
        lambda: step(special, tiny),
        lambda: lb.sum(x[len(special) :]),
        lambda: lb.derivative(lb.erf)(x),
        lambda: lb.derivative(lambda v, w: v * lb.log2(w), 1)(special, 1e-300),
        lambda: lb.normal_like(x, seed=1),
        lambda: lb.bernoulli_like(x, 0.1, seed=1),
    ]
    with float_mode(MODES[mode]):
        found = [call() for call in calls]
        with pytest.raises(ValueError, match="bernoulli_like"):
            lb.bernoulli_like(x, -5e-324)
    for k, call in enumerate(calls):
        assert_same(found[k], call(), k)


def test_running_out_of_memory_writes_nothing_and_the_next_call_works():
    run_script("""
        import resource, numpy as np, lastbit as lb

        @lb.fuse
        def needs_a_local(x, first):
            first += 1
            return lb.sum(lb.sum(x, 1) * x[:, 0])

        x, first = np.zeros(1 << 25), np.zeros(1)
        x[0] = 1
        calls = [
            lambda: lb.exp(x),
            lambda: lb.neg(x[::-1], out=x),
            lambda: needs_a_local(np.broadcast_to(x[:, None], (x.size, 2)), first),
        ]
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + x.nbytes // 2, resource.RLIM_INFINITY))
        for call in calls:
            try:
                call()
            except MemoryError:
                assert (x[0], x[-1], first[0]) == (1, 0, 0)
                assert lb.sum(lb.exp(x[1:1001])) == 1000
            else:
                raise AssertionError("it fitted")
    """)


# Bytes that malloc has handed out, which count Python's objects too under PYTHONMALLOC=malloc.
IN_USE = """
    import ctypes, gc, sys, numpy as np, lastbit as lb

    class Usage(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Usage

    def in_use():
        gc.collect()
        counts = mallinfo2().counts
        return counts[4] + counts[7]
"""


def test_a_million_calls_leak_nothing():
    script = """
    x, out, number = np.ones(8), np.ones(8), 0.625
    fused = lb.fuse(lambda v, n: (v * n, lb.sum(v)))
    slope = lb.grad(lb.erf)

    def refused(call, *arguments):
        try:
            call(*arguments)
        except (TypeError, ValueError):
            return
        raise AssertionError("it ran")

    def work(rounds):
        for _ in range(rounds):
            for _ in range(100):
                lb.exp(x), lb.add(x, number, out=out), lb.neg_(out), lb.erf(number)
            fused(x, number), slope(x), lb.exp([number]), lb.uniform_like(x), lb.exp(x[0])
            refused(lb.add, x, x[:3]), refused(lb.exp, "x"), refused(fused, x, None)

    def references():
        return [sys.getrefcount(each) for each in (x, out, number, x.dtype, fused)]

    work(100)
    before = in_use(), references()
    work(2500)
    assert in_use() - before[0] < 20_000, in_use() - before[0]
    assert references() == before[1]
    """
    run_script(IN_USE + script, PYTHONMALLOC="malloc")


def test_ten_thousand_fused_functions_fill_a_bounded_cache():
    script = """
    def run(patterns):
        for pattern in patterns:
            @lb.fuse
            def steps(v):
                for bit in range(14):
                    v = v + 1 if pattern >> bit & 1 else v - 1
                return v

            assert steps(np.zeros(2))[0] == 2 * pattern.bit_count() - 14
        return in_use()

    full = run(range(3000))
    assert run(range(3000, 10_000)) - full < 100_000
    """
    run_script(IN_USE + script, PYTHONMALLOC="malloc")


def test_a_fused_function_needs_no_memory_that_grows_with_its_arrays():
    run_script("""
        import resource, numpy as np, lastbit as lb

        @lb.fuse
        def step(x, row):
            x -= lb.tanh(x * row)
            return lb.sum(x * x), lb.sum(x, 0)

        def peak(x):
            step(x, row)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

        x, row = np.ones((20_000, 1000), "f4"), np.ones(1000, "f4")
        before = peak(x[:2000])
        assert peak(x) - before < x.nbytes / 20
    """)


@pytest.mark.parametrize("transform", [lambda f: f, lb.grad], ids=["forward", "grad"])
def test_programs_grow_linearly_with_their_operations(transform):
    def lines(depth):
        def chain(x):
            for _ in range(depth):
                x = lb.sin(x) * x + x  # each value has three users, so paths multiply
            return x

        return lb.fuse(transform(chain)).program(np.ones(4)).count("\n")

    assert lines(600) <= 11 * lines(60)


def test_sizes_that_overflow_are_refused():
    column = np.broadcast_to(np.float32(1), (1 << 32, 1))
    for call in [
        lb.add,
        lb.fuse(lambda a, b: a + b, strict=True),
        lb.fuse(lambda a, b: lb.sum(a + b), strict=True),
        lb.grad(lambda a, b: a * b),
        lb.bernoulli_like,
    ]:
        with pytest.raises(ValueError, match=r"overflows 64 bits|does not broadcast"):
            call(column, column.T)
    with pytest.raises(MemoryError):
        lb.add(column[: 1 << 28], column[: 1 << 28].T)


DRIVER = """
    int cuInit(unsigned flags) {{ return {status}; }}
    int cuDriverGetVersion(int* version) {{ *version = {version}; return {status} == 34 ? 34 : 0; }}
    int cuDeviceGetCount(int* count) {{ *count = 1; return 0; }}
    int cuDeviceGetAttribute(int* value, int which, int device) {{ *value = 3; return 0; }}
"""


@pytest.mark.parametrize(
    ("version", "status", "advice"),
    [
        (None, 0, "was not found: install NVIDIA's driver 525"),
        (11080, 0, "too old: install NVIDIA's driver 525"),
        (13000, 34, "only a stub: install NVIDIA's driver 525"),
        (13000, 803, "does not match the kernel's NVIDIA module: install"),
        (12040, 0, "`pip install -U nvidia-cuda-nvrtc-cu12`"),
        (13000, 0, "cannot compile for sm_33: run `pip install -U nvidia-cuda-nvrtc-cu12`"),
    ],
)
def test_a_missing_or_wrong_driver_or_nvrtc_says_what_to_install(version, status, advice, tmp_path):
    """The driver is a mock, with one GPU older than any NVRTC."""
    library = tmp_path / "libcuda.so.1"
    if version is None:
        library.write_text("no library")
    else:
        source = DRIVER.format(version=version, status=status)
        names = re.findall(rb"\0(cu[A-Z]\w+)(?=\0)", Path(lb._core.__file__).read_bytes())
        for name in {name.decode() for name in names} - set(re.findall(r"\w+", source)):
            source += f"int {name}() {{ return 0; }}\n"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
    script = "import lastbit as lb; print(lb.info(), lb.exp(0.0))"
    said = run_script(script, LD_LIBRARY_PATH=str(tmp_path))
    assert advice in said
    assert said.endswith(" 1.0\n")
