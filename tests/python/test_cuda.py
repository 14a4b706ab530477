"""On a GPU: the CPU's bits, for every function and for arrays that span many blocks."""

import lastbit as lb
import numpy as np
import pytest
from lastbit.accuracy.samples import every_value, samples
from lastbit.accuracy.spec import all_specs
from support import BFLOAT16, DTYPES, FLOATS, Place, assert_same, random_values, special_values

SHARED_TABLE_SIZE = 1 << 22


def compare(gpu, function, *arrays):
    """`function` on both devices, returning the GPU's results."""
    results = function(*map(gpu.put, arrays)), function(*map(np.copy, arrays))
    found, expected = (each if isinstance(each, tuple) else (each,) for each in results)
    found = [gpu.get(result) for result in found]
    for actual, wanted in zip(found, expected, strict=True):
        assert_same(actual, wanted)
    return found


@pytest.mark.parametrize("name", [name for name in all_specs() if hasattr(lb, name)])
def test_every_function(name, gpu):
    spec, function = all_specs()[name], getattr(lb, name)
    for dtype in FLOATS:
        if spec.whole:
            compare(gpu, lambda x: function(x, 3), samples(spec, dtype, 100_000)[0])
        elif dtype.itemsize == 2 and len(spec.typical) == 1:
            compare(gpu, function, every_value(dtype))
        else:
            compare(gpu, function, *samples(spec, dtype, 100_000))


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_tables_of_large_arrays(dtype, gpu, rng):
    x = rng.choice(every_value(dtype), (2056, 2064))
    assert x[:, 3:].size >= SHARED_TABLE_SIZE
    compare(gpu, lb.erf, x)
    compare(gpu, lambda x: lb.erf(x[:, 3:]), x)
    compare(gpu, lambda x, out: lb.erf(x.T, out=out), x, np.zeros(x.T.shape, dtype))
    compare(gpu, lb.fuse(lambda x: (lb.erf(x), lb.log(x))), x)
    # Dear enough to get a table for each call, with that call's numbers.
    chain = lb.fuse(lambda x, k: lb.lgamma(lb.digamma(x * k)) + lb.log_ndtr(x))
    for k in 0.5, 3.0:
        compare(gpu, lambda x, k=k: chain(x[:, 3:], k), x)
    compare(gpu, lambda x: lb.mvlgamma_(x, 3), x)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source, gpu, rng):
    x = np.frombuffer(rng.bytes(4000 * source.itemsize), source)
    x = np.concatenate([special_values(source), x[: 0 if source.kind == "b" else None]])
    on_gpu = gpu.put(x)
    for dtype in DTYPES:
        assert_same(gpu.get(lb.astype(on_gpu, gpu.dtype(dtype))), lb.astype(x, dtype), dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_sign_of_a_nan_survives(dtype, gpu):
    word = f"i{dtype.itemsize}"
    nan = np.array(np.nan).astype(dtype).view(word) & np.iinfo(word).max
    x = np.array([nan | 5, nan | 5 | np.iinfo(word).min] * 5, word).view(dtype)
    negative = x.view(word) < 0
    on_gpu = gpu.put(x)

    def signs(result):
        values = gpu.get(result)
        return (values.view(f"i{values.itemsize}") < 0).tolist()

    assert gpu.get(lb.clone(on_gpu)).tobytes() == x.tobytes()
    assert gpu.get(lb.signbit(on_gpu)).tolist() == negative.tolist()
    assert signs(lb.copysign(1.0, on_gpu)) == negative.tolist()
    assert signs(lb.copysign(on_gpu, on_gpu)) == negative.tolist()
    assert signs(lb.neg(on_gpu)) == (~negative).tolist()
    assert not any(signs(lb.abs(on_gpu)))
    for other in FLOATS:
        assert signs(lb.astype(on_gpu, gpu.dtype(other))) == negative.tolist(), other


@pytest.mark.parametrize("dtype", [np.dtype("int8"), *FLOATS[1:]], ids=str)
def test_offsets_and_overlaps(dtype, gpu, rng):
    x = random_values(rng, dtype, 70_003)
    for shift in range(1, 17):
        compare(gpu, lambda x, k=shift: lb.sub(x[k:], x[:-k]), x)
        compare(gpu, lambda x, k=shift: (lb.neg_(x[k:-1]), x), x)
        compare(gpu, lambda x, k=shift: (lb.add(x[:-k], x[k:], out=x[k:]), x), x)
    compare(gpu, lambda x: lb.sub(x, x.T, out=x), x[: 256 * 256].reshape(256, 256))


@pytest.mark.parametrize("shape", [(264, 520), (263, 521), (5, 64, 49), (5, 3, 1000), (5, 1000, 3)])
def test_transposes(shape, gpu, rng):
    for dtype in np.dtype("uint8"), *FLOATS[1:]:
        x = random_values(rng, dtype, shape)
        out = np.zeros(x.swapaxes(-1, -2).shape, dtype)
        compare(gpu, lambda x, out: lb.add(x.swapaxes(-1, -2), 1, out=out), x, out)


def test_negative_and_odd_byte_strides(gpu, rng):
    pytest.importorskip("cupy")
    cupy = Place("cupy")
    records = random_values(rng, "float32", 5000).view(np.uint8)

    def field(memory):
        shape = (len(memory) // 5 - 1,)
        if isinstance(memory, np.ndarray):
            return np.ndarray(shape, np.float32, memory, 1, (5,))
        return cupy.module.ndarray(shape, np.float32, memory.data + 1, (5,))

    compare(cupy, lambda memory: lb.erf(field(memory)[::-1]), records)
    compare(cupy, lambda memory: (lb.neg_(field(memory)), memory)[1], records)
    compare(cupy, lambda x: lb.erf(x[::-1, ::-2]), random_values(rng, "float64", (90, 301)))


SUMS = [
    ((20_000_003,), None),
    ((3, 70_001), 1),
    ((50_000, 3), 1),
    ((3000, 100), 1),
    ((70_001, 3), 0),
    ((9001, 1030), 0),
    ((3, 50_000), 0),
    ((17, 24, 9, 12), (0, 2, 3)),
    ((17, 24, 9, 12), (0, 2)),
]


@pytest.mark.parametrize(("shape", "axis"), SUMS, ids=str)
def test_sums_have_the_same_tree(shape, axis, gpu, rng):
    several = lb.fuse(lambda x: (lb.sum(x * x, axis), lb.erf(x), lb.sum(x > 0, axis)))
    for dtype in BFLOAT16, "float32", "float64":
        x = random_values(rng, dtype, shape)
        compare(gpu, lambda x: lb.sum(x, axis), x)
        compare(gpu, several, x)
    compare(gpu, lambda x: lb.sum(x, axis), np.full(shape, -0.0, np.float32))


def test_a_long_fused_function(gpu, rng):
    @lb.fuse
    def chain(*arrays):
        x = arrays[0]
        for k in range(600):
            x = lb.tanh(x * (1 + k / 1024) + arrays[k % len(arrays)])
        return x

    compare(gpu, chain, *random_values(rng, "float32", (60, 1001)))


def test_past_two_to_the_31_elements(gpu, rng):
    torch = gpu.module
    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("needs 20 GiB on the GPU")
    rows, row = (1 << 16) + 8, random_values(rng, BFLOAT16, 32_771)
    x = gpu.put(row).repeat(rows, 1)
    expected = gpu.put(lb.erf(row))
    assert x.numel() > 1 << 31
    assert (lb.erf(x) == expected).all()
    assert (lb.erf(x[:, 1:]) == expected[1:]).all()
    assert (lb.contiguous(x.T) == x[0, :, None]).all()
    positive = lb.fuse(lambda x, axis: lb.sum(x > 0, axis))
    assert positive(x, None).item() == rows * (row > 0).sum()
    assert_same(gpu.get(positive(x, 0)), rows * (row > 0))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_ties_in_trials_with_a_number(gpu, dtype):
    """A short word ties with p once in 65,536 draws."""
    like = np.zeros(1 << 21, dtype)
    for p, offset in (0.3, 0), (0.3, 5), (1e-5, 0), (0.0, 0), (1.0, 3):
        found = lb.bernoulli_like(gpu.put(like), p, seed=1, offset=offset)
        assert_same(gpu.get(found), lb.bernoulli_like(like, p, seed=1, offset=offset))
