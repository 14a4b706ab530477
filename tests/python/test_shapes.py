"""Reshapes, joins, gathers, fills and matrix-vector products in fused functions."""

import itertools

import lastbit as lb
import numpy as np
import pytest
from support import DTYPES, assert_same, random_values, require

# x is (2, 3, 4), m is (3, 4), v is (4,); k, of shape (3, 2), has positions from 0 to 2.
COMMON = """
x.reshape(4, 6); x.reshape((-1, 2)); xp.reshape(x, (24,)); x.reshape(2, 1, 12)
x[0, 0, :1].reshape(()); x.swapaxes(0, 2).reshape(6, 4); (x * m).reshape(6, 4) + 1
(x + v).reshape(3, 8).sum(1); (x.swapaxes(0, 1) * 2).reshape(-1); x[:, ::2].reshape(4, 4) * 2
x[:0].reshape(0, 5); m.T.ravel(); x.ravel(); (x + 1).ravel(); x.flatten(); x.mT
xp.moveaxis(x, 0, -1); xp.swapaxes(x * 2, 1, 2) + 1; x[:1, :, :1].squeeze(); x[:1].squeeze(0)
xp.squeeze(x[:, :1], (1,)); xp.broadcast_to(v, (5, 4))
xp.broadcast_to(m[:, :1] * 2, (2, 3, 4)).reshape(6, 4) + v; xp.flip(x, (0, 2)); xp.roll(x, 1)
xp.roll(x, (5, -1), (2, 1)); xp.diff(x); xp.diff(x, 2, 1); xp.outer(v, m[:, 0])
xp.concatenate([x, x * 2], 1); xp.concatenate((m, m[:0], -m)) * 2; xp.concatenate([m, k], -1)
xp.stack([m, m + 1], 1); xp.stack([v.sum(), v[0]]); xp.stack([v], -1); xp.hstack([m, m])
xp.hstack([v, v]); xp.vstack([v, v]); xp.vstack([m, m]); xp.column_stack([v, v]); m[k]; x[:, k]
x[..., k - 3]; x[1, k]; x[None, :, k, 1:]; m[k, k[:1]]; x[:, k[:, :1], -k]; (m * 2)[k] + 1
x[..., k[0], 0]; xp.take(m, k); m.T.take(k); m[k[:0]]; xp.zeros_like(x); xp.ones_like(k) + m[0, 0]
xp.full_like(m, 2.5); xp.full_like(k, 2**62 + 1); xp.zeros_like(m, dtype=xp.int32); m @ v; v @ m.T
v @ v; x @ v; m[:, 0] @ x; xp.matmul(m * 2, v); xp.dot(v, v)
"""
NUMPY = """
x.transpose(); x.transpose(1, 0, 2); x.transpose((2, 0, 1)); xp.transpose(x, axes=[0, 2, 1])
xp.expand_dims(m, (0, -1)); xp.split(x, 2, 2); xp.split(x, [1, 3], axis=-1); xp.array_split(x, 3, 2)
xp.unstack(x, axis=1); xp.take(x, k, axis=1); xp.take(v, [1, -1]); xp.take_along_axis(m, k - 1, 1)
xp.take_along_axis(m[:1], k, axis=1); xp.concatenate(([0], v)); k @ k[0]; m.dot(v); m[[2, 0]]
xp.flip(m); xp.atleast_1d(v.sum()); xp.take(v, k[0, 0]); xp.concat([m > 0, k.astype("i1")], axis=1)
"""
TORCH = """
x.view(-1, 4); x.view_as(x.mT); x.permute(2, 0, 1); xp.permute(x, (1, 0, 2)); x.transpose(0, -1)
m.t(); x.mT.contiguous(); x.contiguous(); (x.mT * 2).contiguous().view(-1); x.mT.contiguous() * 2
x.flatten(1); x.unflatten(2, (2, -1)); m.unsqueeze(-1); x.squeeze(1); v.expand(3, -1)
m.expand_as(x); xp.broadcast_tensors(x, v); x.split(3, -1); x.split([1, 2], dim=1); xp.split(x, 1)
x.chunk(2, 1); (x * 2).chunk(3, dim=-1); x.unbind(1); xp.tensor_split(x, 3, 2); x.select(2, -1)
x.narrow(1, 1, 2); xp.cat([m, m], dim=1); xp.stack((m, m), dim=-1); m.gather(1, k)
xp.gather(m, 0, k[:2]); xp.take_along_dim(m[:1], k, 1); x.index_select(1, k[:, 0]); x.flip(1)
xp.nn.functional.embedding(k, m); x.masked_fill(m > 0, -1e9); k.masked_fill(k > 1, 7)
(x * 1).masked_fill_(x > 0, 0); x.masked_fill(x > 0, v.sum()); x.new_zeros(2, 2)
k.new_full((3,), 4); xp.mv(m, v); xp.ones_like(v.sum())
"""


def formulas(*texts):
    return [
        part.strip()
        for text in texts
        for part in text.replace("\n", ";").split(";")
        if part.strip()
    ]


def function_of(formula, xp):
    return eval(f"lambda x, m, v, k: {formula}", {"xp": xp})


def arguments(rng):
    """Whole numbers, so that every order of addition gives the same."""
    floats = [rng.integers(-4, 5, shape).astype("f8") for shape in [(2, 3, 4), (3, 4), (4,)]]
    return [*floats, rng.integers(0, 3, (3, 2))]


def facts(result, given, shares_memory):
    parts = result if isinstance(result, (tuple, list)) else [result]
    return type(result), [
        (type(y), y.dtype, y.shape, y.tolist(), [shares_memory(y, x) for x in given]) for y in parts
    ]


def test_numpys_spellings(rng):
    given = arguments(rng)
    for formula in formulas(COMMON, NUMPY):
        f = function_of(formula, np)
        found, expected = (
            facts(g(*given), given, np.shares_memory) for g in (lb.fuse(f, strict=True), f)
        )
        assert found == expected, formula


def same_storage(x, y):
    return x.numel() > 0 and x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr()


def test_pytorchs_spellings(rng, torch_device):
    torch = require("torch")
    given = [torch.tensor(x, device=torch_device) for x in arguments(rng)]
    for formula in formulas(COMMON, TORCH):
        f = function_of(formula, torch)
        found, expected = lb.fuse(f, strict=True)(*given), f(*given)
        assert facts(found, given, same_storage) == facts(expected, given, same_storage), formula
        if "contiguous" in formula:
            assert found.is_contiguous(), formula


def test_gradients_of_three_orders_agree_with_pytorchs(rng, torch_device):
    torch = require("torch")
    *floats, k = (torch.tensor(x, device=torch_device) for x in arguments(rng))

    def slopes(f):
        inputs = [x.clone().requires_grad_() for x in floats]
        total, found = f(*inputs), []
        for _ in range(3):
            if total.requires_grad:
                parts = torch.autograd.grad(
                    total, inputs, create_graph=True, materialize_grads=True
                )
            else:
                parts = [0 * x.detach() for x in inputs]
            found += [part.tolist() for part in parts]
            total = sum((part * x.detach()).sum() for part, x in zip(parts, inputs, strict=True))
        return found

    for formula in formulas(COMMON, TORCH):
        if "2**62" in formula or "1e9" in formula:
            continue
        step = function_of(formula, torch)

        def loss(x, m, v, step=step):
            result = step(x * x, m * m, v + v, k)
            return sum((y * y).sum() for y in (result if isinstance(result, tuple) else [result]))

        fused = lb.fuse(loss, strict=True)
        assert slopes(fused) == slopes(loss), formula
        if loss(*floats).is_floating_point():
            tangents = tuple(x + 1 for x in floats)
            expected = torch.func.jvp(loss, tuple(floats), tangents)[1]
            assert lb.jvp(loss, floats, tangents)[1] == expected, formula


def test_vmap(rng):
    torch = require("torch")
    batch = [
        torch.tensor(np.stack(x)) for x in zip(*(arguments(rng) for _ in range(3)), strict=True)
    ]
    for formula in formulas(COMMON):
        f = function_of(f"({formula}) * 1", torch)
        expected = torch.stack([f(*(x[k] for x in batch)) for k in range(3)])
        assert torch.equal(torch.vmap(lb.fuse(f, strict=True))(*batch), expected), formula


def mixed(x, m, v, k):
    joined = lb.concat([x.reshape(6, 4), lb.take(m * v, k, 0).reshape(-1, 4)])
    rows = lb.take_along_axis(lb.stack([m, m * m]).swapaxes(0, 1).reshape(3, 8), k - 3, 1)
    return joined * joined @ v + (rows * rows).sum()


def test_jax(rng):
    jax = require("jax")
    given = [x.astype("f4" if x.dtype.kind == "f" else "i4") for x in arguments(rng)]
    for f in lb.fuse(mixed, strict=True), lb.grad(mixed, (0, 1, 2)):
        found, expected = jax.jit(f)(*map(jax.numpy.asarray, given)), f(*given)
        jax.tree.map(assert_same, found, expected)
    own = jax.grad(lambda *args: lb.fuse(mixed)(*args).sum(), (0, 1, 2))
    twice = [jax.numpy.stack([x, x]) for x in given]
    jax.tree.map(lambda y, z: assert_same(y[1], z), jax.vmap(own)(*twice), expected)


def test_dask(rng):
    da = require("dask.array")
    given = arguments(rng)
    given[:3] = [x + rng.random(x.shape) for x in given[:3]]
    lazy = [da.from_array(x, 2) for x in given]
    assert_same(lb.fuse(mixed, strict=True)(*lazy).compute(), lb.fuse(mixed)(*given))
    gradient = lb.grad(mixed, (0, 1, 2))
    for found, expected in zip(gradient(*lazy), gradient(*given), strict=True):
        assert_same(found.compute(), expected)


def test_stored_programs(rng):
    given = arguments(rng)
    for f in mixed, lb.grad(mixed, (0, 1, 2)):
        recording, inputs = lb._core.record(f, "f", tuple(given), {})
        text = recording.serialise()
        again = lb._core.Recording.deserialise(text)
        assert again.serialise() == text
        for found, expected in zip(again.run(inputs), recording.run(inputs), strict=True):
            assert_same(found, expected)
    assert all(step in text for step in (b"= reshape v", b"= gather v", b"= scatter v"))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_moved_as_it_is(rng, device, dtype):
    x, k = random_values(rng, dtype, (40, 70)), rng.integers(-40, 40, (300, 70))
    for axis, indices in (0, k[:, 0]), (1, k[:9]):
        assert_same(
            device.get(lb.take(device.put(x), device.put(indices), axis)), x.take(indices, axis)
        )
    assert_same(device.get(lb.take(device.put(x[:, :48]), device.put(k[0]))), x[k[0], :48])
    found = lb.take_along_axis(device.put(x.T).T, device.put(k.astype("i1")), 0)
    assert_same(device.get(found), np.take_along_axis(x, k, 0))
    assert_same(device.get(lb.stack([device.put(x)] * 2, 2)), np.stack([x, x], 2))


def test_the_gradient_of_one_pick_a_row_needs_no_array_of_its_own(rng, device):
    def loss(x, labels):
        return lb.logsumexp(x, 1, keepdims=True) - lb.take_along_axis(x, labels, 1)

    x, labels = rng.random((5, 7)), np.array([[0], [6], [-1], [-7], [3]])
    expected = lb.softmax(x) - (np.arange(7) == labels % 7)
    found = device.get(lb.grad(loss)(device.put(x), device.put(labels)))
    np.testing.assert_allclose(found, expected, rtol=1e-14)
    assert "scatter" not in lb.grad(loss).program(x, labels)
    with pytest.raises(IndexError):
        lb.grad(loss)(x, labels + 1)
    # An element that is not picked adds exactly 0, though its slope is infinite.
    roots = lb.grad(lambda x, k: lb.take(lb.sqrt(x), k))(np.array([0.0, 4.0]), np.array([1]))
    assert roots.tolist() == [0, 0.25]


def test_misaligned_arrays_are_gathered(rng):
    x, k = np.zeros(81, "u1")[1:].view("f8"), np.zeros(49, "u1")[1:].view("i8")
    x[:], k[:] = rng.random(10), rng.integers(0, 10, 6)
    assert_same(lb.take(x[::-1], k), x[::-1][k])


def test_reshapes_are_views_just_where_numpys_are(rng):
    def write(x, shape):
        y = x.reshape(shape)
        y += 100
        x *= 2
        return y + 0

    shapes = [
        (24,),
        (2, 12),
        (4, 6),
        (6, 4),
        (2, 3, 4),
        (2, 3, 2, 2),
        (3, 1, 8),
        (2, 2, 6),
        (4, 3, 2),
    ]
    cuts = [
        np.s_[:2, :3, :4],
        np.s_[::2, :3, :4],
        np.s_[:2, ::2, :4],
        np.s_[:2, :3, ::-2],
        np.s_[:1, :, :4],
    ]
    for shape, cut, axes in itertools.product(shapes, cuts, itertools.permutations(range(3))):
        plain, fused = (np.arange(192.0).reshape(4, 6, 8) for _ in range(2))
        found = lb.fuse(write, strict=True)(fused[cut].transpose(axes), shape)
        assert_same(found, write(plain[cut].transpose(axes), shape))
        assert_same(fused, plain)


def test_a_broadcast_sees_writes_through_another_argument():
    def f(x, same):
        wide = np.broadcast_to(x, (2, 3))
        same += 1
        return wide * 1

    x = np.zeros(3)
    assert lb.fuse(f)(x, x[:]).tolist() == [[1] * 3] * 2


def test_a_reshaped_temporary_takes_in_place_steps():
    def f(x):
        y = (x * 2).reshape(2, 2)
        y *= y
        return y

    assert lb.grad(f)(np.arange(4.0)).tolist() == [0, 8, 16, 24]


def test_views_of_computed_values_move_no_data():
    def heads(x, bias):
        gate, value = np.split(np.exp(x + bias).reshape(8, 4, 6), 2, -1)
        return (gate * value).transpose(1, 0, 2) + 1

    assert lb.fuse(heads).program(np.ones((8, 24)), np.ones(24)).count("// Pass") == 1


def test_a_result_is_computed_from_the_parts_of_a_join(rng):
    def rotary(x, cos, sin):
        return x * cos + np.concatenate([-x[:, 16:], x[:, :16]], -1) * sin

    x, cos, sin = (rng.random(shape) for shape in [(5, 32), (32,), (5, 1)])
    fused, expected = lb.fuse(rotary), rotary(x, cos, sin)
    assert fused.program(x, cos, sin).count("// Pass") == 1
    assert_same(fused(x, cos, sin), expected)
    assert_same(fused(x, cos, sin, out=x), expected)


def test_a_long_formula_under_many_views():
    def f(x):
        for _ in range(25):
            x = -x
        for _ in range(30):
            x = x.T
        return x + 1

    assert lb.fuse(f)(np.eye(2)).tolist() == [[0, 1], [1, 0]]


def test_a_gathers_gradient_is_added_in_the_order_of_the_indices(rng, device, set_threads):
    x, k = np.zeros((5, 3), "f4"), rng.integers(-5, 4, 50_000)
    weights = rng.standard_normal((k.size, 3)).astype("f4")
    expected = np.zeros_like(x)
    np.add.at(expected, k, weights)
    for count in 1, 3:
        set_threads(count)
        found = lb.grad(lambda x, k, w: lb.take(x, k) * w)(*map(device.put, (x, k, weights)))
        assert_same(device.get(found), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_order_holds_for_any_shape(rng, device, dtype):
    slope = lb.grad(lambda x, k, w, axis: lb.take_along_axis(x, k, axis) * w)
    for shape, indexed, axis in [
        ((5000,), (20_001,), 0),
        ((1,), (300,), 0),
        ((3000, 70), (1000, 1), 0),
        ((70, 9), (1, 129), 1),
        ((6, 40), (6, 500), 1),
        ((3, 50, 33), (3, 200, 1), 1),
        ((20_000, 3), (20_000, 130), 1),
    ]:
        x, k = np.zeros(shape, dtype), rng.integers(-shape[axis], shape[axis], indexed)
        weights = rng.standard_normal(np.take_along_axis(x, k, axis).shape).astype(dtype)
        places = list(np.indices(weights.shape, sparse=True))
        places[axis] = k
        expected = np.zeros_like(x)
        np.add.at(expected, tuple(places), weights)
        assert_same(
            device.get(slope(*map(device.put, (x, k, weights)), axis)), expected, str(shape)
        )


def test_an_element_that_is_not_taken_adds_no_nan():
    slope = lb.grad(lambda x, k: np.sqrt(x)[k])(np.array([-1.0, 4.0, 0.0]), np.array([1, 1]))
    assert slope.tolist() == [0, 0.5, 0]


def test_backward_needs_no_indices_that_no_slope_reads():
    torch = require("torch")
    w = torch.ones(2, requires_grad=True)
    lb.fuse(lambda w, table, k: w.sqrt() + table[k])(
        w, torch.ones(1), torch.tensor([0, 0])
    ).sum().backward()
    assert w.grad.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("bad", [4, -5, 2**62, -(2**63)])
def test_an_index_out_of_range_writes_nothing(bad):
    def f(x, y, k):
        y += 1
        x[1:] += 1
        y[:2] = x[k]
        return x * 2

    x, y, out, k = np.zeros(4), np.zeros(4), np.zeros(4), np.array([0, bad])
    with pytest.raises(IndexError, match=f"take: index {bad} is out of range for extent 4"):
        lb.fuse(f)(x, y, k, out=out)
    assert not np.any([x, y, out])
    with pytest.raises(IndexError):
        lb.fuse(lambda m, i, j: m[i, j])(np.zeros((4, 4)), k * 0, k)
    with pytest.raises(IndexError):
        lb.grad(lambda x, k: x[k])(x, k)


def test_pytorchs_gather_takes_no_negative_index():
    torch = require("torch")
    with pytest.raises(IndexError):
        lb.fuse(lambda x, k: x.gather(0, k))(torch.ones(3), torch.tensor([-1]))


def test_an_index_out_of_range_on_a_gpu(gpu):
    k = gpu.put([1, 3, -4])
    assert_same(gpu.get(lb.take(gpu.put([5.0, 6, 7]), k)), [6, np.nan, np.nan])
    assert_same(gpu.get(lb.take(gpu.put([5, 6, 7]), k)), [6, 0, 0])
    assert_same(gpu.get(lb.grad(lb.take)(gpu.put([5.0, 6, 7]), k)), [0.0, 1, 0])


@pytest.mark.parametrize(
    "formula",
    formulas("""
x.reshape(5, 5); x.reshape(-1, -1); x.squeeze(0); xp.concatenate([x, m]); xp.stack([m, v])
xp.split(x, 2, 1); x.transpose(0, 0, 1); m @ m[:, 0]; xp.broadcast_to(m, (4, 4)); m[v]
xp.take_along_axis(m, k[0], 0); m[:0][k]; xp.full_like(k, 2**70); xp.concatenate([]) + v
"""),
)
def test_errors_are_numpys(rng, formula):
    f, given = function_of(formula, np), arguments(rng)
    with pytest.raises(Exception) as expected:  # noqa: PT011
        f(*given)
    with pytest.raises(expected.type):
        lb.fuse(f)(*given)


def test_what_is_not_recorded_is_left_to_the_library(rng):
    given = arguments(rng)
    for formula in formulas("""
x[0, :, k]; x[k[0] % 2, :, k[1]]; m[m > 0]; m[k[0, 0]]; x.reshape(6, 4, order="F"); m @ m.T
xp.take(m, k + 20, mode="clip"); xp.concatenate([m, v], axis=None); xp.zeros_like(v.sum())
(k > 0) @ (k[0] > 0)
"""):
        f = function_of(formula, np)
        assert facts(lb.fuse(f)(*given), given, np.shares_memory) == facts(
            f(*given), given, np.shares_memory
        ), formula
