"""JAX arrays, eagerly and under its transformations. The reference is lastbit on NumPy arrays."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import lastbit as lb
import numpy as np
import pytest
from jax.test_util import check_grads
from support import BFLOAT16, DTYPES, FLOATS, assert_same, random_values, special_values

# JAX would otherwise take most of a GPU's memory, in each process of the test run.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    """The default device for the test."""
    try:
        device = jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip("no GPU")
    with jax.default_device(device):
        yield device


@pytest.fixture(params=["eager", "jit"])
def mode(request):
    return jax.jit if request.param == "jit" else lambda f: f


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@lb.fuse
def likelihood(x, w):
    return lb.sum(lb.lgamma(x * x + 1) * lb.tanh(w), axis=-1)


@lb.fuse
def swiglu(x, w):
    return lb.silu(x[..., :2]) * x[..., 2:][..., ::-1] * w[:2]


@lb.fuse
def bump(x, w):
    return lb.erf(x * w) * lb.exp(-x * x)


FUSED = [bump, likelihood, swiglu]


def pair(rng, dtype="float32"):
    return rng.standard_normal((3, 4)).astype(dtype), rng.standard_normal(4).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_same_bits_with_subnormals_kept(place, mode, x64, dtype):
    x = special_values(dtype)
    results = mode(lambda a: (lb.erf(a), lb.mul(a, 0.5), lb.nextafter(a, 0)))(jnp.asarray(x))
    for result, expected in zip(
        results, (lb.erf(x), lb.mul(x, 0.5), lb.nextafter(x, 0)), strict=True
    ):
        assert isinstance(result, jax.Array)
        assert result.devices() == {place}
        assert_same(result, expected)


def test_every_dtype(place, x64, rng):
    arrays = [random_values(rng, dtype, 5) for dtype in DTYPES]
    double = lb.fuse(lambda *xs: [x + x for x in xs])
    for result, expected in zip(double(*map(jnp.asarray, arrays)), double(*arrays), strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize("shape", [(), (0, 3), (700, 301)], ids=str)
def test_sizes_and_sums_that_need_scratch(place, mode, rng, shape):
    x = random_values(rng, "float32", shape)
    softmax = lb.fuse(lambda a: lb.exp(a) / lb.sum(lb.exp(a)))
    assert_same(mode(softmax)(jnp.asarray(x)), softmax(x))


@pytest.mark.parametrize("f", FUSED)
def test_fused_functions_and_their_gradients(place, mode, rng, f):
    x, w = pair(rng)
    assert_same(mode(f)(jnp.asarray(x), jnp.asarray(w)), f(x, w))
    gradients = mode(jax.grad(lambda a, b: f(a, b).sum(), (0, 1)))(jnp.asarray(x), jnp.asarray(w))
    for gradient, expected in zip(gradients, lb.grad(f, (0, 1))(x, w), strict=True):
        np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


def test_jit_makes_one_custom_call_and_no_copy(place, rng):
    x, w = map(jnp.asarray, pair(rng))
    for f in bump, jax.vmap(bump, (0, None)):
        compiled = jax.jit(f).lower(x, w).compile()
        assert compiled.as_text().count('custom_call_target="lastbit"') == 1
        assert " copy(" not in compiled.as_text()
        assert " broadcast(" not in compiled.as_text()


@pytest.mark.parametrize("f", [bump, swiglu, lb.logaddexp])
def test_second_order_in_both_modes_against_differences(place, x64, rng, f):
    check_grads(jax.jit(f), tuple(map(jnp.asarray, pair(rng, "float64"))), order=2)


def test_high_orders_and_hessians(place, mode, x64):
    third = mode(jax.grad(jax.grad(jax.grad(lb.sin))))(0.5)
    assert_same(third, np.float64(-lb.cos(0.5)))
    x = jnp.array([0.5, -1.5, 2.0])
    ours, theirs = lb.fuse(lambda a: lb.log(lb.sum(lb.exp(a)))), jax.nn.logsumexp
    for outer, inner in (jax.jacfwd, jax.jacrev), (jax.jacrev, jax.jacfwd):
        np.testing.assert_allclose(mode(outer(inner(ours)))(x), jax.hessian(theirs)(x), rtol=1e-13)


def test_gradients_come_from_inputs(place):
    assert_same(jax.grad(lb.tanh)(10.0), lb.derivative(lb.tanh)(np.array(10, "float32")))
    safe = lb.fuse(lambda a: lb.where(a > 0, lb.sqrt(a), 0))
    assert jax.grad(safe)(-1.0) == 0
    with pytest.raises(TypeError, match="cannot be differentiated"):
        jax.grad(lb.derivative(lb.derivative(lb.i0e)))(1.0)


def test_captured_tracers_integers_and_unused_results(place, mode):
    def loss(w):
        value, _, flag = lb.fuse(lambda n: (w * n, lb.exp(w), w > 0))(jnp.arange(3))
        return jnp.where(flag, value, 0).sum()

    assert mode(jax.grad(loss))(jnp.array([1.0, -1.0, 1.0])).tolist() == [0, 0, 2]
    h = jnp.array([0.5, 2], jnp.bfloat16)
    assert_same(jax.grad(lambda a: lb.erf(a).sum())(h), lb.grad(lb.erf)(np.asarray(h)))


@pytest.mark.parametrize("f", FUSED)
@pytest.mark.parametrize("axes", [(0, 0), (2, None), (None, 1)], ids=str)
def test_vmap_is_a_loop(place, rng, f, axes):
    examples = [pair(rng) for _ in range(5)]
    examples = [[(e if axes[k] is not None else examples[0])[k] for k in (0, 1)] for e in examples]
    arguments = [
        jnp.asarray(examples[0][k] if axis is None else np.stack([e[k] for e in examples], axis))
        for k, axis in enumerate(axes)
    ]
    assert_same(jax.vmap(f, axes)(*arguments), np.stack([f(*e) for e in examples]))
    slopes = jax.jit(jax.vmap(jax.grad(lambda a, b: f(a, b).sum(), 1), axes))(*arguments)
    np.testing.assert_allclose(slopes, [lb.grad(f, 1)(*e) for e in examples], rtol=1e-5, atol=1e-6)


def test_nested_vmap_loops_and_checkpoints(place, rng):
    x, w = pair(rng)
    assert_same(jax.vmap(jax.vmap(bump), (0, None))(jnp.asarray(x), jnp.asarray(w)), bump(x, w))

    def chain(start):
        return jax.lax.scan(lambda c, _: (jax.checkpoint(lb.sin)(c), None), start, length=2)[0]

    assert jax.grad(chain)(1.0) == pytest.approx(np.cos(np.sin(1)) * np.cos(1), rel=1e-6)


@pytest.mark.parametrize("wide", [False, True])
def test_types_promote_as_in_jax(wide):
    with jax.enable_x64(wide):
        names = ["bool", "int8", "uint8", "int32", "uint32", "float16", "bfloat16", "float32"]
        arrays = [jnp.ones(2, name) for name in names + ["int64", "float64"] * wide]
        others = [*arrays, jnp.asarray(2), jnp.asarray(2.0), 2, 2.0, np.float64(2), np.ones(2)]
        for a in arrays:
            for b in others:
                ours = jax.eval_shape(lambda x, b=b: lb.add(x, b), a)
                assert ours.dtype == jnp.result_type(a, b), (a, b)
            assert jax.eval_shape(lb.sqrt, a).dtype == jax.eval_shape(jnp.sqrt, a).dtype
            assert jax.eval_shape(lb.fuse(lambda x: x / 3), a).dtype == (a / 3).dtype
        assert lb.sum(jnp.arange(3)).dtype == jnp.arange(3).sum().dtype
        assert lb.fuse(lambda x: x * np.ones(2))(arrays[7]).dtype == (arrays[7] * np.ones(2)).dtype


def test_weak_types_stay_weak(place, mode):
    h = jnp.ones(2, BFLOAT16)
    assert mode(lambda s: lb.exp(s) * h)(jnp.asarray(1.0)).dtype == BFLOAT16
    assert mode(lambda s: lb.astype(s, "float32") * h)(jnp.asarray(1.0)).dtype == np.float32


def test_refusals(mode):
    x = jnp.ones(3)

    for write in lb.erf_, lb.zero_, lb.fuse(lb.neg_), lambda a: lb.erf(a, out=np.ones(3)):
        with pytest.raises(TypeError, match="JAX arrays are immutable"):
            mode(write)(x)
    with pytest.raises(TypeError, match="erf: x is complex64"):
        mode(lb.erf)(x * 1j)
    with pytest.raises(ValueError, match=r"add: y has shape \(2"):
        mode(lb.add)(x, x[:2])


def test_memory_functions(place, mode):
    x = np.float32([-1.5, 300])
    for f in lb.clone, lb.contiguous, lambda a: lb.astype(a, "int8"), lambda a: lb.clamp(a, max=2):
        assert_same(mode(f)(jnp.asarray(x)), f(x))


def test_new_numbers_compile_nothing_in_any_thread(place):
    from lastbit._adapters.jax._custom_call import _run_slot

    x = jnp.arange(7.0)
    lb.mul(x, 0.5)
    compiled = _run_slot._cache_size()
    assert [float(lb.mul(x, k / 2)[2]) for k in range(20)] == list(range(20))
    assert _run_slot._cache_size() == compiled
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: np.asarray(lb.mul(x, k))[1], range(99))) == list(range(99))


def test_debugging_modes(place):
    with jax.disable_jit():
        assert lb.sqrt(jnp.array(4.0)) == 2
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        lb.sqrt(jnp.array(-4.0))


def test_seeded_draws(place, mode):
    x = np.ones((3, 50), "float32")
    for draw in (
        lb.uniform_like,
        lb.normal_like,
        lambda a, seed: lb.bernoulli_like(a, 0.3, seed=seed),
    ):
        fixed = mode(lambda a, draw=draw: draw(a, seed=2**63 + 5))
        assert_same(fixed(jnp.asarray(x)), draw(x, seed=2**63 + 5))
        traced = mode(lambda a, seed, draw=draw: draw(a, seed=seed))
        assert_same(traced(jnp.asarray(x), jnp.uint32(9)), draw(x, seed=9))
        for axis, seeds in (0, [4, 5, 6]), (None, 4):
            mapped = jax.vmap(traced, (0, axis))(jnp.asarray(x), jnp.uint32(seeds))
            assert_same(mapped, [draw(x[0], seed=s) for s in np.broadcast_to(seeds, 3)])


def test_without_x64_a_float64_draw_is_the_float32_one():
    x = np.ones(1000, "float32")
    assert_same(lb.uniform_like(jnp.asarray(x), seed=1, dtype=float), lb.uniform_like(x, seed=1))


def test_draws_with_no_seed_are_fresh_or_refused(place):
    x = jnp.ones((2, 100))
    dropout = lb.fuse(lambda a: a * lb.bernoulli_like(a, 0.5))
    assert (dropout(x) != dropout(x)).any()
    y, pull_back = jax.vjp(dropout, x)
    assert_same(pull_back(x)[0], y)
    for transform in jax.jit, jax.vmap, jax.checkpoint, lambda f: jax.jit(lambda _: f(x)):
        with pytest.raises(ValueError, match="no seed"):
            transform(dropout)(x)


@pytest.mark.parametrize("name", lb._reductions.__all__)
def test_reductions_under_every_transformation(name, rng):
    x = rng.standard_normal((3, 2, 5), "float32")
    f = partial(getattr(lb, name), axis=-1)

    def slope(grad, x):
        return grad(lambda x: lb.sum(lb.sin(f(x))))(x)

    expected = np.asarray(f(x))
    expected = expected.astype(jax.dtypes.canonicalize_dtype(expected.dtype))
    assert_same(jax.jit(f)(x), expected)
    assert_same(jax.vmap(f, 1, 1)(jnp.asarray(x)), expected)
    if expected.dtype == np.float32:
        found = jax.jit(jax.vmap(partial(slope, jax.grad)))(x)
        np.testing.assert_allclose(found, slope(lb.grad, x), 1e-5, 1e-6)
        np.testing.assert_allclose(jax.jvp(f, (x,), (x,))[1], lb.jvp(f, (x,), (x,))[1], 1e-5, 1e-6)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16"])
def test_methods_that_reduce_keep_their_meaning(dtype):
    def f(x):
        names = ["sum", "prod", "mean", "var", "max", "any", "argmin", "cumsum", "cumprod"]
        return [getattr(x, name)(1) for name in names]

    x = jnp.array([[1, 0], [1, 1]], dtype)
    for ours, theirs in zip(lb.fuse(f)(x), f(x), strict=True):
        assert_same(ours, np.asarray(theirs))


SHARDED = """
import jax, numpy as np, lastbit as lb
from jax.sharding import AxisType
jax.config.update("jax_num_cpu_devices", 2)
x, w = np.linspace(-1, 1, 8, dtype="float32").reshape(4, 2), np.float32([2, 3])
f = lb.fuse(lambda a, b: lb.erf(a * b))
for kind in AxisType.Auto, AxisType.Explicit:
    with jax.set_mesh(jax.make_mesh((2,), ("rows",), (kind,))):
        rows = jax.P("rows")
        a = jax.device_put(x, rows)
        by_shard = jax.shard_map(f, in_specs=(rows, jax.P()), out_specs=rows)
        for g in f, jax.jit(f), by_shard, jax.jit(by_shard):
            assert (np.asarray(g(a, jax.numpy.asarray(w))) == f(x, w)).all()
            slope = jax.grad(lambda b: g(a, b).sum())(w)
            np.testing.assert_allclose(slope, lb.grad(f, 1)(x, w), rtol=1e-5)
        assert "all-gather" not in jax.jit(by_shard).lower(a, w).compile().as_text()
"""


def test_arrays_on_two_devices():
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SHARDED], env=environment, check=True)


# Each structure of xla_abi.h with XLA's name for it, and its fields as ours:theirs.
FIELDS = {
    (
        "Version",
        "Api_Version",
    ): "head.extension:extension_start major:major_version minor:minor_version",
    ("Metadata", "Metadata"): "version:api_version traits",
    ("Extension", "Metadata_Extension"): "type:extension_base.type metadata",
    ("Buffer", "Buffer"): "dtype data rank shape:dims",
    ("Buffers", "Args"): "count:size items:args",
    ("Buffers", "Rets"): "count:size items:rets",
    ("String", "ByteSpan"): "data:ptr size:len",
    ("Scalar", "Scalar"): "value",
    ("Attributes", "Attrs"): "count:size kinds:types items:attrs",
    ("NewError", "Error_Create_Args"): "message code:errc",
    ("DropError", "Error_Destroy_Args"): "error",
    ("GetStream", "Stream_Get_Args"): "context:ctx stream",
    ("GetOrdinal", "DeviceOrdinal_Get_Args"): "context:ctx ordinal:device_ordinal",
    ("Allocate", "DeviceMemory_Allocate_Args"): "context:ctx bytes:size alignment data",
    ("Free", "DeviceMemory_Free_Args"): "context:ctx bytes:size data",
    ("CallFrame", "CallFrame"): "api context:ctx inputs:args results:rets attributes:attrs",
    ("Api", "Api"): "new_error:XLA_FFI_Error_Create drop_error:XLA_FFI_Error_Destroy "
    "get_stream:XLA_FFI_Stream_Get get_ordinal:XLA_FFI_DeviceOrdinal_Get "
    "allocate:XLA_FFI_DeviceMemory_Allocate free:XLA_FFI_DeviceMemory_Free",
}
REQUESTS = ["NewError", "DropError", "GetStream", "GetOrdinal", "Allocate", "Free"]
CONSTANTS = {
    "kMajorVersion": "API_MAJOR",
    "kMetadataExtension": "Extension_Metadata",
    "kStringAttribute": "AttrType_STRING",
    "kInvalidArgument": "Error_Code_INVALID_ARGUMENT",
    "kResourceExhausted": "Error_Code_RESOURCE_EXHAUSTED",
    "kInternal": "Error_Code_INTERNAL",
}


def test_the_declared_interface_is_that_of_the_installed_xla():
    facts = [f"{ours} == XLA_FFI_{theirs}" for ours, theirs in CONSTANTS.items()]
    for (ours, theirs), fields in FIELDS.items():
        for names in (field.split(":") for field in fields.split()):
            facts.append(f"offsetof({ours}, {names[0]}) == offsetof(XLA_FFI_{theirs}, {names[-1]})")
        if ours in REQUESTS:
            facts.append(f"{ours}{{}}.head.size == XLA_FFI_{theirs}_STRUCT_SIZE")
    source = '#include "xla_abi.h"\n#include <xla/ffi/api/c_api.h>\nusing namespace lastbit::xla;\n'
    source += "".join(f"static_assert({fact});\n" for fact in facts)
    native = Path(__file__).parents[2] / "python/native"
    command = [
        "c++",
        "-std=c++20",
        "-fsyntax-only",
        "-I",
        native,
        "-isystem",
        jax.ffi.include_dir(),
    ]
    subprocess.run([*command, "-xc++", "-"], input=source, text=True, check=True)


def test_a_result_depends_only_on_what_it_was_computed_from(mode):
    def f(x, w, shift):
        return x * x + shift, w * 2

    def loss(f, x):
        y, constant = f(x, jnp.zeros(()), jnp.ones(()))
        # Its slope at 0 is infinite, and a while loop has no reverse mode.
        count = jax.lax.while_loop(lambda n: n < 2, lambda n: n + 1, jnp.sqrt(constant))
        return y * count + jnp.sqrt(constant)

    x = jnp.asarray(3.0)
    assert mode(jax.grad(lambda x: loss(lb.fuse(f), x)))(x) == 12
    assert jax.jvp(lambda x: loss(lb.fuse(f), x), (x,), (jnp.ones(()),))[1] == 12


def test_a_gradient_reaches_and_keeps_only_what_it_needs():
    f = lb.fuse(lambda x, w, shift: (x * x + shift, w * 2))
    x, w, shift = jnp.ones(3), jnp.zeros(3), jnp.full(3, 7.0)
    _, pull_back = jax.vjp(lambda x, w: f(x, jnp.sqrt(w), shift)[0], x, w)
    assert not any((kept == 7).any() for kept in jax.tree.leaves(pull_back))
    assert [slope.tolist() for slope in pull_back(jnp.ones(3))] == [[2, 2, 2], [0, 0, 0]]
