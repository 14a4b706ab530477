"""Threads, forks, exits and signals."""

import os
import signal
import threading
import time

import lastbit as lb
import numpy as np
import pytest
from support import assert_same, run_script


def test_many_threads_at_first_use():
    run_script("""
        import sys, threading, numpy as np
        from concurrent.futures import ThreadPoolExecutor

        sys.setswitchinterval(1e-5)
        x = np.linspace(0.1, 0.9, 100_000)
        start = threading.Barrier(8)

        def work(together):
            if together:
                start.wait()
            import lastbit as lb

            loss = lb.fuse(lambda v: lb.sum(lb.softplus(v) * v))
            results = [lb.erf(x.astype("f2")), lb.exp([1, 2]), lb.log(np.ma.array(x)).data]
            results += [loss(x), lb.grad(loss)(x), lb.normal_like(x, seed=1)]
            return b"".join(result.tobytes() for result in results)

        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(work, [True] * 8)) == {work(False)}
    """)


FORK = """
    import os, signal, numpy as np

    def in_a_child(work):
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(0 if work() else 1)
        assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_draws_its_own_seeds():
    run_script("""
        import os, numpy as np, lastbit as lb

        x = np.zeros(1)
        lb.uniform_like(x)
        from_child, to_parent = os.pipe()
        if os.fork() == 0:
            os.write(to_parent, lb.uniform_like(x).tobytes())
            os._exit(0)
        assert os.read(from_child, 8) != lb.uniform_like(x).tobytes()
        os.wait()
    """)


def test_fork_while_other_threads_call():
    run_script(
        FORK
        + """
    import itertools, threading, lastbit as lb

    lb.set_num_threads(3)
    x = np.linspace(0, 1, 300_000)
    work = lb.fuse(lambda v: lb.sum(lb.erf(v)))
    expected = work(x)

    def call_until_done():
        for n in itertools.takewhile(lambda n: not done, itertools.count()):
            lb.fuse(lambda v: [lb.exp(v + k) for k in range(1 + n % 20)])(x[:5000])
            work(x)

    done = False
    thread = threading.Thread(target=call_until_done, daemon=True)
    thread.start()
    for _ in range(20):
        in_a_child(lambda: work(x) == expected and lb.sin(x.astype("f2"))[0] == 0)
    done = True
    thread.join()
    """
    )


def test_children_and_data_loaders_after_pytorch_used_its_threads():
    run_script(
        FORK
        + """
    import torch

    torch.set_num_threads(3)
    x = torch.linspace(0, 1, 1_000_000)
    near = torch.erf(x)

    def first_import():
        import lastbit as lb

        lb.set_num_threads(3)
        return np.allclose(lb.erf(x.numpy()), near.numpy())

    in_a_child(first_import)

    import lastbit as lb

    expected = [lb.erf(x + k) for k in range(4)]
    loader = torch.utils.data.DataLoader(
        range(4), None, num_workers=2, timeout=60, collate_fn=lambda k: lb.erf(x + k)
    )
    assert all(torch.equal(*pair) for pair in zip(loader, expected, strict=True))
    """
    )


@pytest.mark.parametrize(
    "call",
    [
        "lb.erf(x)",
        "lb.sum(x)",
        "lb.fuse(lambda v: (time.sleep(0.001), v + 1)[1])(x[:4])",
        "lb.exp(Slow())",
        "lb.fuse(lambda v: v + Slow())(x[:1])",
    ],
)
def test_exit_with_calls_in_flight(call):
    run_script(f"""
        import sys, threading, time, types, numpy as np, lastbit as lb

        class Slow:
            def __array__(self, dtype=None, copy=None):
                time.sleep(0.001)
                return np.ones(1)

        class Lingers:  # so that the threads wake while the interpreter ends
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        def forever():
            while True:
                {call}
                started.set()

        x = np.ones(200_000)
        sys.modules["lingers"] = types.ModuleType("lingers")
        sys.modules["lingers"].last = Lingers()
        for _ in range(3):
            started = threading.Event()
            threading.Thread(target=forever, daemon=True).start()
            assert started.wait(30)
    """)


@pytest.fixture
def after_a_moment():
    """Runs a signal handler once the process has computed for a moment."""

    def arm(handler, seconds=0.02):
        signal.signal(signal.SIGVTALRM, handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)

    yield arm
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, signal.SIG_DFL)


@lb.fuse
def expensive(x):
    for _ in range(300):
        x = lb.sin(x)
    return x


def test_ctrl_c_stops_a_long_sum():
    run_script("""
        import os, signal, threading, numpy as np, lastbit as lb

        signal.signal(signal.SIGINT, signal.default_int_handler)
        endless = np.broadcast_to(np.arange(1000.0), (1 << 26, 1000))
        for threads, axis in (1, None), (3, None), (1, 0), (3, 0):
            lb.set_num_threads(threads)
            out = np.zeros(() if axis is None else 1000)
            try:
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                lb.fuse(lambda x: lb.sum(x, axis))(endless, out=out)
            except KeyboardInterrupt:
                assert not out.any()
                assert lb.sum(endless[:1000]) == 499_500_000
            else:
                raise AssertionError("it finished")
    """)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("columns", [slice(None), slice(5), slice(500), "transposed"], ids=str)
def test_an_interrupted_output_holds_old_and_new_values(
    columns, threads, set_threads, after_a_moment
):
    set_threads(threads)
    width = 2000 if columns == "transposed" else len(range(2000)[columns])
    x = np.ones((4_000_000 // width, width + 1))[:, :width]
    out = np.zeros(x.shape, order="F" if columns == "transposed" else "C")
    after_a_moment(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        expensive(x, out=out)
    done = out == expensive(np.ones(1))
    assert done.any()
    assert not done.all()
    assert not out[~done].any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_few_elements_of_a_high_dimension_can_be_interrupted(dtype, after_a_moment):
    x, out = np.full(50_000, 40_000, dtype), np.zeros(50_000, dtype)
    after_a_moment(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        lb.mvlgamma(x, 60_000, out=out)
    assert not out.all()


def test_a_handler_may_call_and_return(after_a_moment):
    x = np.linspace(0, 1, 4_000_000)  # many rounds of work
    out, seen = np.full_like(x, np.nan), []
    after_a_moment(lambda *_: seen.append((np.isnan(out).any(), lb.sum(expensive(x[:9000])))))
    expensive(x, out=out)
    assert seen == [(True, lb.sum(out[:9000]))]
    assert_same(out[::101], expensive(x[::101]))


def test_an_interrupted_write_counts_as_a_version(after_a_moment):
    torch = pytest.importorskip("torch")
    x, out = torch.ones(2, 4_000_000, dtype=torch.float64)
    expensive(x[:1])
    after_a_moment(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        expensive(x, out=out)
    assert out._version == 1


@lb.fuse
def two_updates(x):
    first, second = x[: x.shape[0] // 2], x[x.shape[0] // 2 :]
    first[...] = expensive(first)
    second -= lb.sum(expensive(first))


@lb.fuse
def update_in_tiles(x):
    rows = x[None] + np.zeros((4, 1))
    x[...] = lb.sum(expensive(x) * rows, 0)


def interrupted(call, *arguments):
    """The interrupt must come, though perhaps only after the call."""

    def call_and_wait():
        call(*arguments)
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline:
            pass

    with pytest.raises(KeyboardInterrupt):
        call_and_wait()


@pytest.mark.parametrize(
    "update",
    [
        lambda x: lb.mvlgamma_(x[:12_000], 20_000),
        lambda x: lb.mvlgamma(x[:12_000], 20_000, out=x[1:12_001]),
        lambda x: expensive(x, out=x),
        lambda x: expensive(x[1:], out=x[:-1]),
        two_updates,
        update_in_tiles,
    ],
)
def test_a_call_that_updates_its_inputs_ends_before_the_interrupt(
    update, set_threads, after_a_moment
):
    set_threads(1)
    x, expected = np.full((2, 600_000), 40_000.0)
    update(expected)
    after_a_moment(signal.default_int_handler)
    interrupted(update, x)
    assert_same(x, expected)


@pytest.mark.parametrize("fill", [lambda x: lb.bernoulli_(x, 1.0), lambda x: lb.fill_(x, 1)])
def test_a_fill_ends_before_the_interrupt(fill, set_threads, after_a_moment):
    set_threads(1)
    x = np.zeros(1 << 28, np.uint8)[::2]
    after_a_moment(signal.default_int_handler, 0.001)
    interrupted(fill, x)
    assert x.all()


def test_ctrl_c_waits_until_an_adapter_has_written_back():
    @lb.fuse
    def step(plain, swapped):
        plain += expensive(plain)
        swapped += 1

    def press_at_the_first_write():
        while plain[0] == 1:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    plain, swapped = np.ones(400_000), np.zeros(2, ">f8")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    user = threading.Thread(target=press_at_the_first_write, daemon=True)
    user.start()
    interrupted(step, plain, swapped)
    signal.signal(signal.SIGINT, before)
    assert swapped.tolist() == [1, 1]
    assert (plain == 1 + expensive(np.ones(1))).all()


def test_long_sums_keep_their_bits(rng, set_threads):
    """Rounds cut the terms at other places than threads do."""
    row = rng.standard_normal(1 << 12).astype(np.float32)
    x = np.broadcast_to(row, (1 << 16, row.size))
    for threads in 1, 3:
        set_threads(threads)
        assert lb.sum(x) == lb.sum(row) * np.float32(len(x))
        assert_same(lb.sum(x, 0), row * np.float32(len(x)))
