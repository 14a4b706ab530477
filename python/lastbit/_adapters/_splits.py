"""Along which axes a Recording can run shard by shard, and the Recording of one shard.

Axes that a step lines up are one dimension. Shards along it need nothing of each other, unless some
step reduces, scans, slices, reshapes or indexes it. This works on the program text of
docs/stored-programs.md.
"""

import collections
import functools
import json
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lastbit import _core

Axis = tuple[int, int]  # a value's number, and one of its axes
# For each axis of an array, the dimension that it belongs to, or None if it must stay whole.
Dimensions = tuple[Axis | None, ...]

_VALUE = re.compile(r"v\d+ (\w+)(\[[\d,]*\]) = ((\w+).*)")
_PASS_SHARES = ("sum", "cast", "view", "broadcast")  # f(a + b) = f(a) + f(b)


@dataclass(frozen=True)
class _Value:
    dtype: str
    shape: list[int]
    step: str
    kind: str

    @property
    def arguments(self) -> list[int]:
        return _values_in(self.step)

    def numbers(self, name: str) -> list[int]:
        return list(json.loads(self.step.partition(f" {name}")[2].partition(" ")[0]))


_UNUSED = _Value("float32", [], "zero", "zero")


def _values_in(text: str) -> list[int]:
    return [int(k) for k in re.findall(r" v(\d+)\b", text)]


class Splits:
    """`inputs` and `results` have the Dimensions of each.

    With `adds_shares`, a dimension that is only summed into results can be split too. Each shard,
    which must not be empty, then has a share of those. `summed` has for each result the dimensions
    to add it up over.

    With `aligns`, arrays that no step brings together share dimensions as if they were broadcast.
    An input that is never read always does.
    """

    def __init__(self, code: bytes, adds_shares: bool, aligns: bool) -> None:
        self._lines = code.decode().splitlines()[:-1]
        found = filter(None, map(_VALUE.fullmatch, self._lines))
        self._values = [_Value(m[1], json.loads(m[2]), m[3], m[4]) for m in found]
        self._parents: dict[Axis, Axis] = {}
        results = [_values_in(line)[0] for line in self._lines if line.startswith("result")]
        self._uses = collections.Counter(results)
        for k, value in reversed(list(enumerate(self._values))):
            if not self._uses[k] and value.kind != "input":  # it would only stand in the way
                self._values[k] = _UNUSED
            self._uses.update(self._values[k].arguments)
        shares = [self._sums_into(k) if adds_shares else [] for k in results]
        last_sums = {k for sums in shares for k in sums}

        whole: list[Axis] = []
        for k, value in enumerate(self._values):
            whole += self._line_up(k, value)
            whole += self._row_axes(k) if k not in last_sums else []
        inputs = [k for k, x in enumerate(self._values) if x.kind == "input"]
        self._align(results, [k for k in results + inputs if aligns or not self._uses[k]])
        self._whole = set(map(self._root, whole))
        for k, value in enumerate(self._values):
            counts = collections.Counter(self._root((k, a)) for a in range(len(value.shape)))
            self._whole.update(root for root, count in counts.items() if count > 1)  # x + x.T

        self.inputs = list(map(self._of, inputs))
        self.results = list(map(self._of, results))
        self.summed = [
            {self._of(x)[a] for k in sums for x, a in self._row_axes(k)} - {None} for sums in shares
        ]
        # Those along which the shards differ in their steps, as their draws do.
        self.counted = {
            dimension
            for k, x in enumerate(self._values)
            if x.kind == "index"
            for dimension, stride in zip(self._of(k), x.numbers("strides"), strict=True)
            if stride != 0
        }

    def part(
        self, name: str, extents: Mapping[Axis, int], starts: Mapping[Axis, int]
    ) -> _core.Recording:
        """For the shard with these extents along some dimensions, at these starts or else 0."""
        numbers = iter(range(len(self._values)))
        body = "".join(
            f"{self._cut(next(numbers), extents, starts) if line[0] == 'v' else line}\n"
            for line in self._lines
        )
        text = f"{body}end {zlib.adler32(body.encode()):#x}\n"
        return _core.Recording.deserialise(text.encode(), name)

    def _cut(self, k: int, extents: Mapping[Axis, int], starts: Mapping[Axis, int]) -> str:
        value = self._values[k]
        roots = [self._root((k, a)) for a in range(len(value.shape))]
        shape = ",".join(str(extents.get(*pair)) for pair in zip(roots, value.shape, strict=True))
        step = value.step
        if value.kind == "index":
            pairs = zip(roots, value.numbers("strides"), strict=True)
            shift = sum(starts.get(root, 0) * stride for root, stride in pairs)
            step = re.sub(r"(?<=offset )\S+", lambda m: str((int(m[0]) + shift) % 2**64), step)
        return f"v{k} {value.dtype}[{shape}] = {step}"

    def _root(self, axis: Axis) -> Axis:
        while axis in self._parents:
            axis = self._parents[axis]
        return axis

    def _join(self, a: Axis, b: Axis) -> None:
        first, last = sorted([self._root(a), self._root(b)])
        if first != last:
            self._parents[last] = first

    def _of(self, k: int) -> Dimensions:
        roots = [(self._root((k, a)), n) for a, n in enumerate(self._values[k].shape)]
        return tuple(None if n < 2 or root in self._whole else root for root, n in roots)

    def _long_axes(self, k: int) -> list[Axis]:
        return [(k, a) for a, n in enumerate(self._values[k].shape) if n != 1]

    def _by_position(self, k: int) -> dict[tuple[int, int], Axis]:
        """The long axes by their row-major stride and extent. A reshape keeps those that agree."""
        shape = self._values[k].shape
        return {
            (math.prod(shape[a + 1 :]) or -1 - a - 64 * k, shape[a]): (k, a)
            for _, a in self._long_axes(k)
        }

    def _row_axes(self, k: int) -> list[Axis]:
        value = self._values[k]
        has_rows = value.kind in ("sum", "reduce", "scan")
        return [(value.arguments[0], a) for a in value.numbers("axes")] if has_rows else []

    def _line_up(self, k: int, value: _Value) -> Iterator[Axis]:
        """Joins the value's axes to its arguments'. Yields those that must stay whole."""
        arguments = value.arguments
        if value.kind in ("sum", "reduce"):
            kept = [a for a in self._long_axes(arguments.pop()) if a not in self._row_axes(k)]
            for pair in zip(kept, self._long_axes(k), strict=True):
                self._join(*pair)
        elif value.kind in ("view", "embed"):
            part, whole = (k, arguments.pop(0))[:: 1 if value.kind == "view" else -1]
            cut = {*self._long_axes(part), *self._long_axes(whole)}
            for _, a in self._long_axes(part):
                source, step = value.numbers("axes")[a], value.numbers("steps")[a]
                if step == 1 and self._values[part].shape[a] == self._values[whole].shape[source]:
                    self._join((part, a), (whole, source))
                    cut -= {(part, a), (whole, source)}
            yield from cut
        elif value.kind == "reshape":
            own, given = self._by_position(k), self._by_position(arguments.pop())
            for key in own.keys() & given.keys():
                self._join(own.pop(key), given.pop(key))
            yield from [*own.values(), *given.values()]
        elif value.kind in ("gather", "scatter"):
            (along,), x = value.numbers("axes"), arguments[0]
            indexed, walked = (x, k) if value.kind == "gather" else (k, x)
            for other in indexed, arguments[1]:
                for _, a in self._long_axes(other):
                    if (other, a) != (indexed, along):
                        self._join((other, a), (walked, a))
            yield from {(indexed, along), (x, along)}
            arguments = []
        for x in arguments:
            shift = len(value.shape) - len(self._values[x].shape)
            for _, a in self._long_axes(x):
                self._join((x, a), (k, a + shift))

    def _align(self, results: Sequence[int], values: Sequence[int]) -> None:
        """Joins the values' axes to the first result's that they would broadcast with."""
        firsts: dict[tuple[int, int], Axis] = {}
        for k in [*results, *values]:
            shape = self._values[k].shape
            for _, a in self._long_axes(k):
                first = firsts.setdefault((a - len(shape), shape[a]), (k, a))
                if k in values:
                    self._join(first, (k, a))

    def _sums_into(self, k: int) -> list[int]:
        """The sums from which only linear steps lead to this result, and nothing elsewhere."""
        sums = []
        while (value := self._values[k]).kind in _PASS_SHARES and self._uses[k] == 1:
            if "float" not in value.dtype:
                break
            sums += [k] * (value.kind == "sum")
            k = value.arguments[0]
        return sums


@functools.lru_cache(256)
def splits_of(code: bytes, *, adds_shares: bool = False, aligns: bool = False) -> Splits:
    """Of a serialised Recording that writes to no input."""
    return Splits(code, adds_shares, aligns)
