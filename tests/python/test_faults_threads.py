"""How many threads there are, who limits them, and what a fork or a refused thread does to them."""

import subprocess
import textwrap

import pytest
from support import run_script

PRELUDE = """
import os, signal, threading, numpy as np
from concurrent.futures import ThreadPoolExecutor

def threads():
    return set(os.listdir("/proc/self/task"))

def in_a_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        os._exit(0 if work() else 1)
    return os.waitpid(child, 0)[1] == 0

def is_right_on_three_threads(lb, expected):
    lb.set_num_threads(3)
    while np.allclose(lb.erf(x), expected):  # a call does not wait for threads that wake late
        if len(threads()) >= 3:
            return True

x = np.linspace(0, 1, 1_000_000)
"""


def run(script, **variables):
    defaults = {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
    return run_script(PRELUDE + textwrap.dedent(script), **defaults | variables)


def test_calls_of_any_size_keep_the_threads_that_pytorch_uses():
    run("""
        import torch, lastbit as lb

        def started_by(*calls):
            seen = set()
            for _ in range(3):
                for size in 1 << 13, 1 << 14, 1 << 15, 1 << 20:
                    for call in calls:
                        call(size)
                        seen |= threads()
            return len(seen - before)

        def ours(size):
            lb.erf(x[:size])

        def on_tensors(size):
            lb.erf(torch.from_numpy(x[:size]))

        def theirs(size):
            torch.from_numpy(x).clone()

        torch.set_num_threads(6)
        before = threads()
        workers = started_by(ours, theirs)
        assert workers in (5, 10)  # the second if lastbit was built with another OpenMP
        assert workers == 5 or "libomp" in open("/proc/self/maps").read()
        lb.set_num_threads(2)
        before = threads()
        assert started_by(on_tensors, theirs) == 0
    """)


def test_calling_threads_share_workers():
    run("""
        import lastbit as lb

        turn, all_done = threading.Lock(), threading.Barrier(12)

        def call(_):
            with turn:
                result = lb.sum(lb.erf(x))
            all_done.wait()
            count = len(threads())
            all_done.wait()
            return result, count

        others = len(threads()) + 12
        with ThreadPoolExecutor(12) as pool:
            ((result, count),) = set(pool.map(call, range(12)))
        assert 3 <= count - others <= 2 * 3, count - others
        assert result == lb.sum(lb.erf(x))
    """)


@pytest.mark.parametrize("room", [0.5, 3.5])
def test_a_call_makes_do_with_the_threads_that_can_start(room):
    """There is address space for so many stacks of 1 GiB."""
    script = f"""
        import resource, lastbit as lb

        lb.set_num_threads(1)
        expected = lb.erf(x)
        before = threads()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        _, most = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used + int({room} * 2**30), most))
        lb.set_num_threads(8)
        for _ in range(3):
            assert (lb.erf(x) == expected).all()
        assert bool(threads() - before) == ({room} > 2)
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        lb.set_num_threads(4)
        assert (lb.erf(x) == expected).all()
        assert len(threads() - before) == 3
    """
    run(script, OMP_STACKSIZE="1G")


def test_pytorch_and_lastbit_use_threads_in_a_forked_child():
    run("""
        import torch, lastbit as lb

        def ours():
            return lb.get_num_threads() == 1 and is_right_on_three_threads(lb, expected)

        def both():
            return torch.ones(1_000_000).sum() == 1_000_000 and ours() and in_a_child(ours)

        torch.set_num_threads(3)
        for _ in range(2):
            expected = lb.erf(x)
            assert in_a_child(both)
            assert ThreadPoolExecutor(1).submit(in_a_child, ours).result()
    """)


def test_a_child_uses_threads_though_its_parent_had_only_pytorchs():
    run("""
        import torch

        def ours():
            import lastbit as lb

            return is_right_on_three_threads(lb, expected)

        torch.set_num_threads(3)
        expected = torch.erf(torch.from_numpy(x)).numpy()
        assert in_a_child(lambda: ours() and in_a_child(ours))
        import lastbit

        assert in_a_child(ours)
    """)


@pytest.mark.parametrize(
    "modules", ["lastbit as lb, torch, threadpoolctl", "torch, threadpoolctl, lastbit as lb"]
)
def test_limits_reach_old_and_new_threads(modules):
    run(f"""
        import pickle, {modules}

        def limits():
            with ThreadPoolExecutor(1) as new:
                found = [pool.submit(lb.get_num_threads).result() for pool in (old, new)]
            return {{*found, lb.get_num_threads()}}

        old = ThreadPoolExecutor(1)
        for count in 3, 1, 6:
            torch.set_num_threads(count)
            assert limits() == {{count}} and torch.get_num_threads() == count
        with threadpoolctl.threadpool_limits(1):
            before = threads()
            old.submit(lb.erf, x).result()
            assert threads() <= before and limits() == {{1}}
        assert limits() == {{6}}
        with threadpoolctl.threadpool_limits(1, "blas"):
            assert limits() == {{6}}
        old.submit(torch.set_num_threads, 2).result()
        assert limits() == {{2}}
        lb.set_num_threads(5)
        torch.set_num_threads(1)
        assert limits() == {{5}}
        assert pickle.loads(pickle.dumps(torch.set_num_threads)) is torch.set_num_threads
    """)


def test_openmps_own_settings_count():
    run("""
        import threadpoolctl

        def openmp():
            return threadpoolctl.ThreadpoolController().select(internal_api="openmp")

        import lastbit as lb

        pool = ThreadPoolExecutor(1)
        with openmp().limit(limits=3):
            assert lb.get_num_threads() == pool.submit(lb.get_num_threads).result() == 3
        assert lb.get_num_threads() == pool.submit(lb.get_num_threads).result() == 4
        pool.submit(openmp().limit, limits=2).result()
        assert (lb.get_num_threads(), pool.submit(lb.get_num_threads).result()) == (4, 2)
    """)


MOUNTS = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <string.h>
    void* fopen64(const char* name, const char* mode) {
      void* (*real)(const char*, const char*) = dlsym(RTLD_NEXT, "fopen64");
      if (!strcmp(name, "/proc/self/mountinfo")) name = FOLDER "/mountinfo";
      if (!strcmp(name, "/proc/self/cgroup")) name = FOLDER "/cgroup";
      return real(name, mode);
    }
"""


def test_a_containers_quota_caps_the_default(tmp_path):
    """The process is shown a mock cgroup, with a quota of two CPUs and a half."""
    (tmp_path / "mountinfo").write_text(f"30 20 0:26 / {tmp_path} rw - cgroup2 cgroup2 rw\n")
    (tmp_path / "cgroup").write_text("0::/\n")
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    mock = tmp_path / "mounts.so"
    command = ["cc", "-shared", "-fPIC", f'-DFOLDER="{tmp_path}"', "-xc", "-", "-o", mock, "-ldl"]
    subprocess.run(command, input=MOUNTS, text=True, check=True)
    script = """
        import threadpoolctl, lastbit as lb

        threadpoolctl.ThreadpoolController().select(internal_api="openmp").limit(limits=64)
        print(lb.get_num_threads(), ThreadPoolExecutor(1).submit(lb.get_num_threads).result())
        lb.set_num_threads(5)
        print(lb.get_num_threads())
    """
    assert run(script, LD_PRELOAD=str(mock)).split() == ["64", "64", "5"]
    unset = 'del os.environ["OMP_NUM_THREADS"]\n' + textwrap.dedent(script)
    assert run(unset, LD_PRELOAD=str(mock)).split() == ["3", "3", "5"]
