"""Sets of inputs that are measured against MPFR one by one."""

from collections.abc import Sequence
from dataclasses import dataclass

from lastbit.accuracy.devices import Arrays, Function
from lastbit.accuracy.measure import Reference
from lastbit.accuracy.peers import peer_errors
from lastbit.accuracy.samples import Array, every_value, samples
from lastbit.accuracy.spec import Spec

from .results import Finding, checksum

PART = 1 << 15  # inputs per task


@dataclass(frozen=True)
class Samples:
    """At least `count` seeded inputs: each part adds the special values."""

    count: int
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.count:,} samples, seed {self.seed}"

    @property
    def parts(self) -> range:
        return range(0, self.count, PART)

    def draw(self, part: int, spec: Spec, dtype: str) -> list[Array]:
        return samples(spec, dtype, min(PART, self.count - part), (self.seed << 32) + part)


@dataclass(frozen=True)
class EveryValue:
    """Of a 16-bit dtype."""

    count = 1 << 16
    parts = range(1)

    def __str__(self) -> str:
        return "all 2^16"

    def draw(self, part: int, spec: Spec, dtype: str) -> list[Array]:
        return [every_value(dtype)]


def examine(
    function: Function,
    spec: Spec,
    arguments: Sequence[Array],
    arrays: Arrays,
    errors: bool = True,
    peers: bool = False,
) -> Finding:
    y = arrays.evaluate(function, spec, arguments)
    worst, others = None, {}
    if errors:
        reference = Reference(spec, arguments)
        worst = reference.worst(y)
        others = peer_errors(spec, arguments, reference) if peers else {}
    largest = {peer: float(each.max()) for peer, each in others.items()}
    return Finding(y.size, checksum(y), checksum(*arguments), worst, largest)
