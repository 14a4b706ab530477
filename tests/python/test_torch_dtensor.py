"""A two-process DTensor job against one process. Run as a script, this file is one rank."""

import os
import subprocess
import sys

import lastbit as lb
import pytest
import torch
import torch._dynamo  # before lastbit; the other tests import them the other way round


@lb.fuse
def block(x, w):
    return lb.gelu(x + w) * lb.bernoulli_like(x, 0.5, seed=7, offset=3)


@lb.fuse
def rows(x, w):
    y = torch.nn.functional.layer_norm(x, (7,), w) + lb.normal_like(x, seed=5)
    return lb.logcumsumexp(y)[:, 1:] + lb.max(y.softmax(1).cumsum(1), 1, True)


def with_gradients(f, x, w):
    y = f(x, w)
    gradients = torch.autograd.grad(y, (x, w), torch.ones_like(y), allow_unused=True)
    return y, *(gradient for gradient in gradients if gradient is not None)


# The results that are the same bits, and then any that add up shares from the ranks.
CASES = {
    "single": lambda x, w: ([lb.erfinv(x), lb.pow(x, w), lb.less(w, x)], []),
    "draws": lambda x, w: (
        [lb.normal_like(x, seed=1), lb.uniform_like(x.T, seed=2, sequence=9)],
        [],
    ),
    "in place": lambda x, w: ([lb.atan2_(x.clone(), w), lb.bernoulli_(x.clone(), w, seed=4)], []),
    "fused": lambda x, w: ((r := with_gradients(block, x, w))[:2], r[2:]),
    "sum": lambda x, w: (with_gradients(lb.fuse(lambda a, b: lb.sum(a * b, 0)), x, w), []),
    "rows": lambda x, w: ((r := with_gradients(rows, x, w))[:2], r[2:]),
    "positions": lambda x, w: ([lb.argmax(x, 0), lb.argmax(x, 1), lb.argmin(x), lb.var(x, 1)], []),
    "two shapes": lambda x, w: (
        with_gradients(lambda *a: lb.fuse(lambda a, b: (a * b, b * b))(*a)[1], x, w),
        [],
    ),
}
# Rows of x, and the axes along which x and w are split. One row leaves a rank with nothing.
SPLITS = [(5, 0, None), (5, 1, 0), (5, 0, 0), (5, None, 0), (1, 0, None)]


def arrays(rows, device):
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(shape, generator=generator).to(device) for shape in ((rows, 7), (7,))]


def job(rank, size, folder, device):
    import torch.distributed as dist
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
    from torch.distributed.tensor.debug import CommDebugMode

    backend = "gloo" if device == "cpu" else "nccl"
    dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=size)
    mesh = dist.device_mesh.init_device_mesh(device, (size,))

    def spread(x, axis):
        placement = Replicate() if axis is None else Shard(axis)
        return distribute_tensor(x, mesh, [placement]).requires_grad_()

    x, w = map(spread, arrays(5, device), (0, None))
    compiled = torch.compile(block, fullgraph=True, backend="aot_eager")(x, w)
    with CommDebugMode() as traffic:
        y = block(x, w)
    assert traffic.get_total_counts() == 0
    assert (y.placements, y.to_local().shape) == (x.placements, x.to_local().shape)
    assert torch.equal(compiled.to_local(), y.to_local())
    with CommDebugMode() as traffic:
        ys = [rows(x, w), *(getattr(lb, name)(x, 1) for name in lb._reductions.__all__)]
        ys += torch.autograd.grad(ys[0], x, torch.ones_like(ys[0]))
        a, b = x.detach().clone(), x.detach().clone()
        ys += [*lb.fuse(lambda a, b: (-a, -b))(a, b), lb.softmax(a, out=b), lb.fill_(a, 2)]
    assert traffic.get_total_counts() == 0
    assert {y.placements for y in ys} == {x.placements}

    results = {}
    for split in SPLITS:
        args = list(map(spread, arrays(split[0], device), split[1:]))
        for name, case in CASES.items():
            results[name, split] = [[y.detach().full_tensor() for y in ys] for ys in case(*args)]

    shares = DTensor.from_local(torch.full((3,), 2 / size, device=device), mesh, [Partial()])
    assert lb.square(shares).full_tensor().tolist() == [4, 4, 4]
    with pytest.raises(TypeError, match="plain tensor"):
        lb.add(x, torch.ones(7, device=device))
    torch.manual_seed(rank)
    results["unseeded"] = lb.uniform_like(w).to_local()
    torch.save(results, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


def test_the_same_bits_as_one_process(tmp_path, torch_device):
    size = 2 if torch_device == "cpu" else min(2, torch.cuda.device_count())
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank), str(size), tmp_path, torch_device],
            env=environment,
        )
        for rank in range(size)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0] * size
    finally:
        for rank in ranks:
            rank.kill()

    found = [torch.load(tmp_path / f"{rank}.pt", torch_device) for rank in range(size)]
    assert torch.equal(found[0]["unseeded"], found[-1]["unseeded"])
    for split in SPLITS:
        args = [x.requires_grad_() for x in arrays(split[0], torch_device)]
        for name, case in CASES.items():
            exact, summed = case(*args)
            for results in found:
                torch.testing.assert_close(results[name, split][0], exact, rtol=0, atol=0)
                torch.testing.assert_close(results[name, split][1], summed)


if __name__ == "__main__":
    job(int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:])
