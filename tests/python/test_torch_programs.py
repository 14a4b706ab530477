"""Random programs give the same results, writes and gradients plain, fused and compiled.

Their arithmetic is exact, so that every way of running them must give the same bits.
LASTBIT_PROGRAMS=100:500 runs other seeds.
"""

import collections
import dataclasses
import os
import random
import sys

import lastbit as lb
import pytest
import torch
from torch.testing import assert_close

SEEDS = range(*map(int, os.environ.get("LASTBIT_PROGRAMS", "0:12").split(":")))

Pair = collections.namedtuple("Pair", ["first", "second"])


@dataclasses.dataclass
class Box:
    value: torch.Tensor


PLACES = ["x", "y", "items[0]", "items[1]", "state['m']", "box.value", "module.m"]
FIXED_PLACES = ["captured", "pair.first", "pair.second"]  # these cannot be rebound
VIEWS = ["{}.T", "{}[:]", "{}[..., :]", "{}.detach()", "{}.to(torch.float64)", "{}.T.T"]
PARTS = ["[0]", "[1:]", "[:, ::2]", "[-1, :2]", "[k % 2]"]
VALUES = [
    "{} + {}",
    "{} - {}",
    "{} * a",
    "k - {}",
    "{} / 2",
    "-{}",
    "abs({})",
    "torch.clamp({}, -2, 2) * {}.clamp(-k, 3).round()",
    "torch.where({} == k, {}, a)",
    "torch.where(a < {}, 1, {})",
    "({} != k) * {}",
    "torch.maximum({}, {})",
    "lb.sub({}, {})",
    "lb.mul({}, k)",
    "{} + {}[0]",
    "{} - {}.sum(0)",
    "{} + lb.sum({}, 1, True)",
    "{} * len({})",
    "{} + {}.shape[-1]",
    "{}.clone()",
    "{}.cumsum(0)",
    "{} - {}.max(1, keepdim=True).values",
    "{} + lb.argmin({}, 0)",
]
LIBRARY_VALUES = ["{}.cummax(0)[0]", "{}.flip(1)", "{} - {}.trace()", "{}.reshape(-1).view_as({})"]
WRITES = [
    "{0} += {1}",
    "{0} -= {1}",
    "{0} *= a",
    "{0}.mul_(0.5)",
    "{0}.add_({1}, alpha=2)",
    "{0}.copy_({1})",
    "{0}[...] = {1}",
    "{0}{2} = ({1}){2}",
    "{0}{2} += k",
    "lb.neg_({0})",
    "lb.add({1}, a, out={0})",
]


def program(seed, writes, library):
    rng = random.Random(seed)
    names, lines = PLACES + FIXED_PLACES, []

    def value(depth=0):
        form = rng.choice(VALUES + LIBRARY_VALUES * library)
        operands = [
            f"({value(1)})" if depth == 0 and rng.random() < 0.3 else rng.choice(names[-6:] + names)
            for _ in range(form.count("{}"))
        ]
        return form.format(*operands)

    for k in range(rng.randint(2, 9)):
        kind = rng.random()
        if kind < 0.4 and writes:
            form = rng.choice(WRITES)
            target = rng.choice([n for n in names if "pair" not in n or "}." in form])
            lines.append(form.format(target, value(), rng.choice(PARTS)))
        elif kind < 0.55:
            lines.append(f"{rng.choice(PLACES)} = {value()}")
        else:
            is_view = kind < 0.7
            lines.append(
                f"t{k} = {rng.choice(VIEWS).format(rng.choice(names)) if is_view else value()}"
            )
            names = [*names, f"t{k}"]
    results = [value(), rng.choice(names), rng.choice(names) + rng.choice(PARTS)]
    lines.append("return Box({}), {{'one': {}}}, [{}]".format(*results))
    head = "def f(x, y, items, state, pair, box, module, a, k):\n    global captured\n    "
    return head + "\n    ".join(lines)


def observe(source, seed, wrap, tracked, device, backward):
    """What each of a few calls returns and leaves behind."""
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    scope = vars(sys.modules[__name__])
    exec(source, scope)
    f, seen = wrap(scope["f"]), []
    kind = rng.choice([dict, collections.OrderedDict, lambda m: collections.defaultdict(int, m=m)])
    needs, aliased = [tracked and rng.random() < 0.5 for _ in range(10)], rng.random() < 0.3
    for a, k, size in (0.5, 1, 3), (2.0, 2, 4), (-0.25, 3, 5):
        size = size if seed % 4 < 2 else 3
        given = [torch.randint(-3, 4, (size, size), generator=generator) for _ in needs]
        given = [x.to(device, torch.float64) for x in given]
        given = [x.requires_grad_(need) for x, need in zip(given, needs, strict=True)]
        given[1] = given[2] if aliased else given[1].T
        module = torch.nn.Module()
        module.m, scope["captured"] = given[8:]
        items, state, box = given[2:4], kind(m=given[4]), Box(given[7])
        result = f(*given[:2], items, state, Pair(*given[5:7]), box, module, a, k)
        left = [*items, state["m"], box.value, module.m, scope["captured"], *given]
        tensors = [result[0].value, result[1]["one"], *result[2], *left]
        assert {type(x) for x in tensors} == {torch.Tensor}
        storages = [x.untyped_storage().data_ptr() for x in tensors]
        seen.append([x.detach().clone() for x in tensors])
        seen.append([storages.index(storage) for storage in storages])
        seen.append([x.requires_grad for x in tensors])
        if outputs := [y for y in tensors[:3] if y.requires_grad]:
            seen.append(backward(outputs, [x for x in given if x.requires_grad]))
    return seen


def one_by_one(outputs, leaves):
    options = {"retain_graph": True, "allow_unused": True}
    return [torch.autograd.grad(y.sum(), leaves, **options) for y in outputs]


def together(outputs, leaves):
    """A compiled graph is one node of autograd's, with an edge to every input."""
    loss = sum((k + 1) * y.sum() for k, y in enumerate(outputs))
    return torch.autograd.grad(loss, leaves, materialize_grads=True)


def compare(seed, wrap, device, backward):
    writes = seed % 3 != 0
    source = program(seed, writes, library=seed % 2)
    expected = observe(source, seed, lambda f: f, not writes, device, backward)
    seen = observe(source, seed, wrap, not writes, device, backward)
    assert_close(seen, expected, rtol=0, atol=0, msg=lambda message: f"{message}\n{source}")


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # Dynamo asks for it
@pytest.mark.parametrize("seed", SEEDS)
def test_compiled(seed, torch_device):
    def compiled(f):
        fused = lb.fuse(f)
        return torch.compile(lambda *args: fused(*args), fullgraph=True, backend="aot_eager")

    torch.compiler.reset()
    compare(seed, compiled, torch_device, together)
