"""Fuses twenty functions of installed packages as they are: agreement, breaks and speed.

Everything is held to one core. SciPy runs in its array API mode, plain and fused.
"""

import argparse
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

os.environ["SCIPY_ARRAY_API"] = "1"  # before SciPy is imported

import lastbit as lb
import numpy as np
import torch
from lastbit.bench.timing import Candidate, race
from scipy import integrate, special, stats
from sklearn.metrics import pairwise
from sklearn.neural_network import _base as mlp
from sklearn.utils import extmath
from torch import distributions
from transformers import activations
from transformers.models.llama import modeling_llama
from workloads import hold_to_one_core

COLUMNS = 256


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def error(self) -> float:
        """The greatest difference, in epsilons of the largest element of its result."""
        errors = []
        results = (f(*self.arguments) for f in (lb.fuse(self.function), self.function))
        for found, expected in zip(*map(lb._core.leaves_of, results), strict=True):
            if (type(found), found.dtype, found.shape) != (
                type(expected),
                expected.dtype,
                expected.shape,
            ):
                return np.inf
            found, expected = np.asarray(found), np.asarray(expected)
            errors.append(
                abs(found - expected).max() / abs(expected).max() / np.finfo(found.dtype).eps
            )
        return float(np.max(errors))

    def counts(self) -> tuple[int, ...]:
        """Of passes and breaks."""
        head = lb.fuse(self.function).explain(*self.arguments).partition("\n")[0]
        return tuple(map(int, re.findall(r" (\d+) ", head)))

    def speed_up(self) -> float:
        plain, fused = self.function, lb.fuse(self.function)
        calls = {"fused": partial(fused, *self.arguments), "plain": partial(plain, *self.arguments)}
        for call in calls.values():
            call()
        seconds = race({name: Candidate(call) for name, call in calls.items()}, 1)
        return seconds["plain"] / seconds["fused"]


def _log_prob(family: Any) -> Callable[..., Any]:
    return lambda x, *parameters: family(*parameters).log_prob(x)


def _divergence(*parameters: Any) -> Any:
    return distributions.kl_divergence(
        distributions.Normal(*parameters[:2]), distributions.Normal(*parameters[2:])
    )


def cases(size: int) -> Iterator[Case]:
    """NumPy's arrays are float64, and PyTorch's float32."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, size // COLUMNS, COLUMNS))
    p, q = rng.uniform(0.05, 0.95, (2, *x.shape))
    yield Case("scipy.special.logsumexp", lambda x: special.logsumexp(x, axis=1), (x,))
    yield Case("scipy.special.softmax", lambda x: special.softmax(x, axis=1), (x,))
    yield Case("scipy.special.log_softmax", lambda x: special.log_softmax(x, axis=1), (x,))
    yield Case("scipy.stats.zscore", lambda x: stats.zscore(x, axis=1), (x,))
    yield Case("scipy.stats.skew", lambda x: stats.skew(x, axis=1), (p,))
    yield Case("scipy.integrate.trapezoid", integrate.trapezoid, (x, p.cumsum(1)))
    yield Case("scipy.integrate.cumulative_trapezoid", integrate.cumulative_trapezoid, (p,))

    yield Case("sklearn extmath.softmax", extmath.softmax, (x,))
    yield Case(
        "sklearn pairwise.paired_manhattan_distances", pairwise.paired_manhattan_distances, (x, y)
    )
    yield Case("sklearn binary_log_loss", mlp.binary_log_loss, (q.round(), p))
    yield Case("sklearn squared_loss", mlp.squared_loss, (x, y))

    u, v, a, b = (torch.tensor(z, dtype=torch.float32) for z in (x, y, p, q))
    yield Case("torch Normal.log_prob", _log_prob(distributions.Normal), (u, v, a))
    yield Case("torch StudentT.log_prob", _log_prob(distributions.StudentT), (u, 9 * b, v, a))
    yield Case("torch Gamma.log_prob", _log_prob(distributions.Gamma), (u.exp(), 5 * a, b))
    yield Case("torch Beta.log_prob", _log_prob(distributions.Beta), (a, u.exp(), 5 * b))
    categorical: Any = distributions.Categorical
    yield Case("torch Categorical.entropy", lambda z: categorical(logits=z).entropy(), (u,))
    yield Case("torch kl_divergence of Normals", _divergence, (u, a, v, b))

    yield Case("transformers NewGELUActivation", activations.NewGELUActivation(), (u,))
    norm = modeling_llama.LlamaRMSNorm(COLUMNS).requires_grad_(False)
    yield Case("transformers LlamaRMSNorm", norm, (u,))
    query, key = (z.reshape(1, 4, -1, 64) for z in (u, v))
    angles = a.reshape(4, -1, 64)[:1]
    rotary = modeling_llama.apply_rotary_pos_emb
    yield Case(
        "transformers apply_rotary_pos_emb", rotary, (query, key, angles.cos(), angles.sin())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the functions' names; default: all")
    parser.add_argument("--size", type=int, default=1 << 20, help="elements of an array")
    options = parser.parse_args()
    hold_to_one_core()
    print("| Function | Difference, in ε | Passes | Breaks | Speed-up |\n|---|--:|--:|--:|--:|")
    for case in cases(options.size):
        if any(name in case.name for name in options.names or [""]):
            passes, breaks = case.counts()
            error, speed_up = case.error(), case.speed_up()
            print(f"| {case.name} | {error:.1f} | {passes} | {breaks} | {speed_up:.2f}× |")


if __name__ == "__main__":
    main()
