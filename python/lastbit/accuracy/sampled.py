"""Sets of inputs that are measured against MPFR one by one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .devices import Arrays, Function, peer_results
from .measure import Reference
from .results import Finding, checksum
from .samples import Array, every_value, samples
from .spec import Spec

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


def peer_errors(spec: Spec, arguments: Sequence[Array], reference: Reference) -> dict[str, Array]:
    """0 where an argument or either value is not finite, as conventions differ there."""
    finite = np.isfinite(reference.truth) & np.isfinite(reference.inputs).all(axis=1)
    if spec.stalls_peers:
        finite &= ~spec.stalls_peers(*reference.inputs.T)
    errors = {}
    for peer, result in peer_results(spec, [a[finite] for a in arguments]).items():
        y = np.zeros_like(arguments[0])
        y[finite] = result
        y = np.where(y == 0, np.copysign(0, reference.truth).astype(y.dtype), y)
        errors[peer] = np.where(finite & np.isfinite(y), reference.errors(y), 0)
    return errors
