"""Random functions as users write them, with containers, captured state, aliases and branches.

Values stay small whole numbers, so that every library computes them exactly and in any order.
"""

import collections
import dataclasses
import random
import types

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Record:
    left: object
    right: object


class Holder:
    pass


class Stop(Exception):
    pass


ARGUMENTS = ["a", "b", "pair.first", "pair.second"]
ENTRIES = ["items[0]", "items[-1]", "state['m']", "state['deep'][0]", "record.left", "record.right"]
CAPTURED = ["G", "TABLE['w']", "holder.value", "OWNER.value"]
NUMBERS = ["k", "SCALE", "state['step']", "2", "-1.0"]
# Four elements each, of a buffer of eight.
WINDOWS = [slice(0, 4), slice(4, 8), slice(2, 6), slice(0, 8, 2), slice(1, 8, 2)]
BUFFERS = 7


class Writer:
    """Makes the source of one function."""

    def __init__(self, seed, writes, branches):
        self.random = random.Random(seed)
        self.reductions = random.Random(seed)
        self.shapes = random.Random(seed)
        self.operators = random.Random(seed)
        self.writes, self.branches = writes, branches
        self.names = self.random.sample(ARGUMENTS + ENTRIES, 5)
        self.names += self.random.sample(CAPTURED, self.random.choice([0, 0, 1, 3]))

    def pick(self, *choices):
        return self.random.choice(choices)

    def name(self):
        return self.pick(*self.names, self.names[-1])

    def array(self, depth=2):
        if depth == 0:
            return self.name()
        x, y, number = self.array(depth - 1), self.array(0), self.pick(*NUMBERS)
        return self.pick(
            x,
            f"({x} + {y})",
            f"({y} - {x})",
            f"({number} - {x})",
            f"xp.clip({x} * {y}, -9.5, 9.5)",
            f"xp.clip({x} * {number}, -9.5, 9.5)",
            f"xp.where({x} == {number}, {y}, {self.name()})",
            f"xp.where({y} > {number}, {x}, -{y})",
            f"lb.add({x}, {y})",
            f"lb.neg({x})",
            self.reduced(x, y, number),
            f"({x} - {y}[2])",
            f"xp.roll({x}, 1, 0)",
            self.rearranged(x, y, number),
            self.everyday(x, y),
        )

    def everyday(self, x, y):
        """The last ones are breaks."""
        forms = [
            f"({x} % 3 - {y})",
            f"xp.fmod({x}, 4)",
            f"xp.clip({x} ** 2 - {y} ** 3, -9.5, 9.5)",
            f"xp.where(({x} > 0) ^ ~({y} < 1) | xp.isclose({x}, {y}), {x}, 1 - {y})",
            f"({y} + (({x} > 0) * 3 << 1 & 5) + ({y} > 1) * 7 // 2)",
            f"(xp.nan_to_num({x}) + xp.zeros_like({y}))",
            f"({x}.reshape(4, -1)[:, :1] @ {y}.reshape(4, -1)[:1] % 4).reshape({y}.shape)",
            f"({x} - xp.kron({y}[:2], {y}[2:] * 0 + 1)[..., : {y}.shape[-1]])",
        ]
        return self.operators.choice(forms)

    def rearranged(self, x, y, number):
        forms = [
            f"{x}.reshape(2, -1).reshape({y}.shape)",
            f"{x}.ravel().reshape({y}.shape)",
            f"{x}[None].swapaxes(0, 1).squeeze(1)",
            f"({y} + {x}.reshape(2, 2, -1).swapaxes(0, 1).reshape({y}.shape))",
            f"({y} - xp.broadcast_to({x}[1:2], {y}.shape))",
            f"(1 * xp.concatenate([{x}[3:], {y}[:3]]))",
            f"xp.stack([{x}, {y}], 1).sum(1)",
            f"(1 * {x}[({y}.reshape(4, -1)[:, 0] > {number}) * 3 - 2])",
            f"(xp.full_like({x}, 2) - {y})",
            f"xp.clip({x} - {y}.reshape(4, -1)[:, 0] @ {y}, -9.5, 9.5)",
            f"(1 * xp.flip({x}, (0,)))",
            f"xp.tile({x}[:2], (2,) + (1,) * ({y}.ndim - 1))",
        ]
        return self.shapes.choice(forms)

    def reduced(self, x, y, number):
        """Extremes are of two values, so that a tie shares a gradient exactly."""
        forms = [
            f"({x} - xp.amax({y}[:2]) + {y}[2:].min())",
            f"xp.clip(xp.cumsum({x}, 0) - lb.cumsum({y}), -9.5, 9.5)",
            f"({x} + {y}.argmax() - lb.argmin({y}))",
            f"xp.round({x} - {y}.mean(0))",
            f"xp.where(({y} > {number}).any(), {x}, lb.max({y}[1:3], 0, True))",
        ]
        return self.reductions.choice(forms + [f"({x} + {y}[1:3].sum())"] * 2)

    def write(self):
        target, value = self.name(), self.array()
        if self.shapes.random() < 0.15:
            return self.shapes.choice(
                [
                    f"{target}.reshape(2, 2, -1)[0] += 1",
                    f"{target}.reshape(2, 2, -1).swapaxes(0, 1).reshape(4, -1)[1] = 0",
                    f"{target}[{value} > 0] = 2",
                ]
            )
        return self.pick(
            f"add_to({target}, {value})",
            f"add_to({target}, {self.pick(*NUMBERS)})",
            f"{target}[1:3] -= 1 * {value}[:2]",
            f"{target}[...] = 1 * {value}",
            f"{target}[0] = {self.pick(*NUMBERS)}",
            f"lb.neg_({target})",
            f"lb.sub({value}, {self.name()}, out={target})",
        )

    def statement(self):
        kind = self.random.random()
        if kind < 0.35 and self.writes:
            return self.write()
        if kind < 0.45:
            return f"{self.pick(*ENTRIES, 'a', 'b', *CAPTURED[1:])} -= 1 * {self.array()}"
        if kind < 0.6:
            return f"{self.pick(*ENTRIES, *CAPTURED)} = {self.array()}"
        if kind < 0.68:
            return self.pick(f"items.append({self.array()})", "state['step'] += 1")
        if kind < 0.76 and self.branches:
            return f"if {self.array(1)}.sum() > k: {self.pick('raise Stop', *['a = -a'] * 5)}"
        value = self.pick(self.array(), self.array(), f"{self.name()}[:]")
        if self.shapes.random() < 0.3:
            value = self.rearranged(self.name(), self.name(), "k")
        self.names.append(f"t{len(self.names)}")
        return f"{self.names[-1]} = {value}"

    def source(self):
        lines = ["global G", *(self.statement() for _ in range(self.random.randint(2, 8)))]
        x, y = self.array(), self.array(1)
        results = [x, f"{x}, {y}[1:]", f"Record({x}, [{y}, k])", f"{{'x': {x}, 'y': ({y}.sum(),)}}"]
        lines.append(f"return {self.pick(*results)}")
        body = "".join(f"    {line}\n" for line in lines)
        helper = "def add_to(x, y):\n    x += 1 * y\n"
        return f"{helper}def f(a, b, pair, items, state, record, holder, k):\n{body}"


def source_of(seed, writes=True, branches=True):
    return Writer(seed, writes, branches).source()


class World:
    """A function and all that it can reach. `make` turns a list of numbers into an array."""

    def __init__(self, source, seed, make, xp, lb):
        draw = random.Random(seed)
        self.buffers = [
            make([float(draw.randint(-3, 3)) for _ in range(8)]) for _ in range(BUFFERS)
        ]
        views = []

        def array():
            if not views or draw.random() < 0.85:
                views.append(draw.choice(self.buffers)[draw.choice(WINDOWS)])
                return views[-1]
            return draw.choice(views)

        holder, owner = Holder(), Holder()
        holder.value, owner.value = array(), array()
        state = {"m": array(), "deep": [array()], "step": 0}
        self.arguments = [array(), array(), Pair(array(), array()), [array(), array()], state]
        self.arguments += [Record(array(), array()), holder]
        self.module = types.ModuleType(f"program_{seed}")
        vars(self.module).update(G=array(), TABLE={"w": array()}, OWNER=owner, SCALE=1.0)
        vars(self.module).update(xp=xp, lb=lb, Record=Record, Stop=Stop)
        exec(compile(source, f"<program {seed}>", "exec"), vars(self.module))
        self.function = self.module.f

    def call(self, turn):
        """The result and the whole state afterwards, as a list of paths and leaves."""
        self.module.SCALE = float(1 - turn)
        try:
            result = self.function(*self.arguments, turn)
        except Stop:
            result = "stopped"
        captured = [self.module.G, self.module.TABLE, self.module.OWNER]
        parts = {"result": result, "given": self.arguments, "captured": captured}
        return list(leaves({**parts, "buffers": self.buffers}))


def leaves(tree, path=""):
    if isinstance(tree, (Record, Holder)):
        yield from leaves(vars(tree), f"{path}/{type(tree).__name__}")
    elif isinstance(tree, (dict, list, tuple)):
        for key, entry in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(entry, f"{path}/{type(tree).__name__}[{key}]")
    else:
        yield path, tree
