"""Wrote cases.pickle.xz, with lastbit 0.1.0 (commit 791f6f0) and PyTorch 2.16.

A case has what was stored, its inputs, and what it gave. An array is (dtype, shape, bytes).
"""

import contextlib
import lzma
import pickle
import struct

import lastbit as lb
import ml_dtypes
import numpy as np
import pickled
import torch
from lastbit import _core, _functions, _spellings
from lastbit._adapters import _derived
from lastbit.torch import _operator, _tape
from torch.fx.experimental.proxy_tensor import make_fx

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
X = np.array([[0.25, 0.5, 0.625], [0.75, 0.375, 0.125]])
Y = np.array([0.875, 0.3125, 0.5625])
cases = {"recordings": {}, "texts": [], "functions": {}}
operations, kinds = set(), set()


def plain(x):
    if isinstance(x, torch.Tensor):
        data = x.detach().clone(memory_format=torch.contiguous_format).reshape(-1)
        name = str(x.dtype).removeprefix("torch.")
        return name, tuple(x.shape), data.view(torch.uint8).numpy().tobytes()
    return x.dtype.name, x.shape, x.tobytes()


def keep(name, recording, arrays):
    data = recording.serialise()
    for k in range(struct.unpack_from("<Q", data, 1)[0]):
        kind, _, op = data[9 + 24 * k : 12 + 24 * k]
        kinds.add(kind)
        operations.update([op] if kind == 4 else [])
    before, after = [plain(x) for x in arrays], [x.copy() for x in arrays]
    results = [np.asarray(y) for y in recording.run(after)]
    facts = recording.weak_results, recording.holds_fresh_seed, recording.elementwise
    outputs = [plain(y) for y in results + after]
    cases["recordings"][name] = pickle.dumps(recording), before, outputs, facts
    return recording


def record(name, f, *arrays):
    return keep(name, *_core.record(f, "fuse", arrays, {}))


def call(name, x, y):
    function = getattr(lb, name)
    if name == "mvlgamma":
        return function(x + 2, 3)
    if name == "where":
        return function(x < y, x, y)
    x = x + 1 if name == "acosh" else -x if name == "log1mexp" else x
    count = function.__text_signature__.partition(", *")[0].count(",") + 1
    return function(*(x, y, y + y)[:count])


for dtype in FLOATS:
    x, y = X.astype(dtype), Y.astype(dtype)
    for name in _functions.OPERATIONS:
        label = f"{name} {x.dtype}"
        value = record(label, lambda x, y, name=name: call(name, x, y), x, y)
        if x.itemsize == 2 or value.result_types[0][0] == "bool":
            continue
        with contextlib.suppress(TypeError):  # where that version had no derivative
            slope = keep(f"{label} vjp", _derived.vjp(value, [0, 1], [0]), [x, y, x])
            if dtype is np.float64:
                keep(f"{label} vjp jvp", _derived.jvp(slope, [0], [0, 1]), [x, y, x, x])

    record(
        f"draws {x.dtype}",
        lambda x, y, seed: (
            lb.uniform_like(x, seed=2**64 - 1, sequence=3, offset=2**63),
            lb.uniform_like(x.T, seed=seed),
            lb.bernoulli_like(x, y, seed=5),
            lb.bernoulli_like(x, 0.5, seed=6, dtype=bool),
            lb.bernoulli(y, seed=7, dtype=np.int16),
        ),
        *(x, y, np.array(9)),
    )
    record(f"normal {x.dtype}", lambda x: lb.normal_like(x, seed=1), x)
    record(f"sums {x.dtype}", lambda x: (x.sum(), x.sum(0), lb.sum(x * x, 1, True)), x)

for dtype in ["bool", *INTEGERS, *FLOATS]:
    x, y = (X * 8 - 2).astype(int).astype(dtype), (Y * 3).astype(dtype)
    record(f"casts {x.dtype}", lambda x: [lb.astype(x, d) for d in ["?", *INTEGERS, *FLOATS]], x)
    if dtype in FLOATS:
        continue
    names = "abs sign ceil round square relu add mul fma minimum fmax clamp less equal where pow"
    record(f"integers {dtype}", lambda x, y, s=names: [call(n, x, y) for n in s.split()], x, y)
    record(f"sums {dtype}", lambda x: (x.sum(), lb.sum(x, 0, dtype=np.int8), x**3), x)


def windows(x, y):
    wide = lb.exp(x)[::-1, None, ::2]
    return lb.sum(x[:, :1] * x[:, 1:] * y[0]) + lb.sum(wide * lb.stop_gradient(y[1:]), (0, 2))


def stores(x, y):
    x[1, ::-1] += y
    x[:, 0] = 2
    y *= x[0]
    return x + y


def update(x, y):
    x *= y
    return x + 1


value = record("windows", windows, X, Y)
slope = keep("windows vjp", _derived.vjp(value, [0, 1], [0]), [X, Y, np.ones(1)])
keep("windows vjp jvp", _derived.jvp(slope, [0], [0, 1]), [X, Y, np.ones(1), X])
batch = slope.batched(2)
keep("batched", batch, [np.resize(X, shape) for _, shape in batch.input_types])
record("slices apart", lb.grad(lambda x: lb.sum(x[:, ::2]) + lb.sum(lb.exp(x[:, 1]))), X)
record("stores", stores, X, Y)
keep("without writes", record("update", update, X, Y).without_writes(), [X, Y])
record("empty", lambda x: (x[:0] + 1, x[:, 3:].sum(1), x[2:].sum(1)), X)
record("scalars", lambda x: (lb.grad(lambda a: lb.sum(x * a))(2.0), x[0, 0] * 2), X)
record("zero times infinity", lb.derivative(lambda x: lb.sqrt(x) * lb.sqrt(x)), np.array([0.0, 4]))
record("signs", lambda x, y: x < y, np.array([-1, 5]), np.array([2**63, 1], np.uint64))
record("draws fresh", lb.uniform_like, X)
whole = record("draws whole", lambda x: lb.uniform_like(x, seed=4), X)
keep("draws part", whole.part((2, 3), (1, 2), (1, 1)), [X[1:, 1:]])
assert operations == set(range(105))
assert kinds == set(range(11))

# The texts of lastbit::run, as they reach its kernel.
seen = {}
unpack = _operator.unpack


def noting(text, tensors, numbers):
    if numbers is not None and all(type(x) is torch.Tensor for x in tensors):
        seen.setdefault(text, ([x.detach().clone() for x in tensors], numbers))
    return unpack(text, tensors, numbers)


def in_place(x, y):
    z, out = x.clone(), torch.empty_like(x)
    lb.erf_(z)
    lb.fuse(update)(z, y)
    lb.fuse(lambda x: (x + 1, x * 2))(z, out=(None, out))
    lb.clamp(out, max=0.5, out=z)
    return z, lb.astype(x, torch.bfloat16), lb.add(x, float("inf")), lb.pow(x.long() + 2, -1)


@lb.fuse
def spelled(x, y, scale):
    z = torch.erf(x).add(y, alpha=2) ** 2 * scale - x.T[..., 1:].T[0, None]
    z += torch.nn.functional.gelu(x, approximate="tanh").to(torch.float64).float()
    z.mul_(lb.stop_gradient(y))
    w = lb.where((x > 0.3) & ~(y < 0.5), -z, 1 / y) + lb.pow(x.long() + 2, y.long() - 1)
    w[...] = w + lb.normal_like(y, seed=1) + lb.bernoulli(y, seed=2, sequence=1)
    return w, lb.sum(z, 0, True), z.sum(dim=1, dtype=torch.float64)


def compiled(x, y, scale):
    return (
        *spelled(x, y, scale),
        lb.derivative(lb.erf)(x),
        lb.grad(lambda x, y: x * lb.exp(y), 1)(x, y),
        lb.jvp(lb.tanh, (x,), (x,))[1],
        lb.fuse(lb.exp)(x, out=torch.empty_like(x)),
    )


def trace_derivatives(f):
    make_fx(torch.func.grad(lambda x, y: f(x, y).sum(), (0, 1)))(x, y)
    make_fx(lambda y: torch.func.hessian(lambda y: f(x, y).sum())(y))(y)
    make_fx(lambda x, y: torch.func.jvp(f, (x, y), (x, y)))(x, y)


_operator.unpack = noting
x, y = torch.tensor(X).float(), torch.tensor(Y).float()
trace_derivatives(lambda x, y: lb.mul(lb.erf(x), y))
trace_derivatives(lb.fuse(windows))
make_fx(in_place)(x, y)
torch.compile(compiled, backend="aot_eager", fullgraph=True)(x, y, 1.5)
scaled = lb.fuse(lambda x, n: lb.erf(x) * n)
dynamic = torch.compile(lambda x: scaled(x, x.shape[0]), backend="aot_eager", dynamic=True)
dynamic(x.clone().requires_grad_()).sum().backward()
_operator.unpack = unpack
for text, (tensors, numbers) in seen.items():
    results = _operator.RUN(text, tensors, numbers)
    cases["texts"].append((text, *([plain(x) for x in xs] for xs in (tensors, numbers, results))))
for word in [*_operator._KINDS, "number", "constant", "core", "random", "transpose", "method"]:
    assert any(f'"{word}"' in text for text in seen), word

spellings = {*_spellings._OWN, *_spellings._OPERATIONS}
spellings |= {name.removesuffix("_") + "_" for name in spellings}
cases["calls"] = {
    "lastbit": _functions.__all__,
    "core": _tape.CORE_STEPS,
    "operator": _tape.OPERATORS,
    "random": ["uniform_like", "normal_like", "bernoulli", "bernoulli_like", "bernoulli_"],
    "method": sorted(filter(_spellings.is_known, spellings)),
}
native = {"get_num_threads", "set_num_threads", "info", "target", "targets"}  # they did not pickle
cases["names"] = pickle.dumps({n: getattr(lb, n) for n in lb.__all__ if n not in native})

for name, f in {
    "global": pickled.cubed,
    "twin": lb.Fused(pickled.cubed._findable, "cubed"),
    "bound": pickled.Scaled(3.0).apply,
    "grad": lb.grad(pickled.cubed, (0,)),
    "value_and_grad": lb.value_and_grad(pickled.Scaled(2.0).apply),
    "nested": lb.derivative(lb.derivative(lb.fuse(lb.erf))),
    "fused sum": lb.fuse(lb.sum),
}.items():
    results = f(X)
    results = results if isinstance(results, tuple) else (results,)
    cases["functions"][name] = pickle.dumps(f), [plain(X)], [plain(np.asarray(y)) for y in results]

with lzma.open("cases.pickle.xz", "wb", preset=9) as file:
    pickle.dump(cases, file)
