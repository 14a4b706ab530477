"""An AdamW step for a whole model in one call: tensors of different shapes share one kernel."""

import math
from collections.abc import Sequence
from typing import Any

import lastbit as lb
import numpy as np

BETA1, BETA2, EPSILON, DECAY = 0.9, 0.999, 1e-8, 0.01


@lb.fuse(strict=True)
def adamw_step(
    weights: Sequence[Any],
    means: Sequence[Any],
    variances: Sequence[Any],
    gradients: Sequence[Any],
    factors: Sequence[Any],
) -> None:
    """As torch.optim.AdamW. With PyTorch's parameters, call it under torch.no_grad()."""
    step_size, floor, kept = factors
    for weight, mean, variance, gradient in zip(weights, means, variances, gradients, strict=True):
        lb.fma(gradient - mean, 1 - BETA1, mean, out=mean)
        lb.fma(gradient * gradient - variance, 1 - BETA2, variance, out=variance)
        lb.fma(weight, kept, mean * step_size / (lb.sqrt(variance) + floor), out=weight)


def factors_at(step: int, rate: float) -> tuple[float, float, float]:
    """With the bias corrections. For `adamw_step.freeze`, keep them in an array."""
    root = math.sqrt(1 - BETA2**step)
    return -rate * root / (1 - BETA1**step), EPSILON * root, 1 - rate * DECAY


def transformer_shapes(layers: int, width: int, vocabulary: int) -> list[tuple[int, ...]]:
    """Of GPT-2's parameters."""
    linear = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
    block = [(width,)] * 4 + [shape for matrix in linear for shape in (matrix, matrix[:1])]
    return [(vocabulary, width), (1024, width), *block * layers, (width,), (width,)]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    best = [rng.standard_normal(shape, np.float32) for shape in transformer_shapes(4, 16, 100)]
    weights, means, variances = ([np.zeros_like(x) for x in best] for _ in range(3))
    for step in range(1, 301):
        gradients = [weight - x for weight, x in zip(weights, best, strict=True)]
        adamw_step(weights, means, variances, gradients, factors_at(step, 0.1 * (1 - step / 301)))
    error = max(abs(weight - x).max() for weight, x in zip(weights, best, strict=True))
    print(f"after 300 steps all {len(best)} tensors are within {error:.1e} of the best")
