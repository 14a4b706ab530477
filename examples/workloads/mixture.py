"""Fit a mixture of Gaussians by expectation and maximisation."""

import math
from typing import Any

import lastbit as lb
import numpy as np

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@lb.fuse
def em_step(x: Any, weight: Any, mean: Any, variance: Any) -> tuple[Any, Any, Any, Any]:
    """x is a column of points. The new parameters, and the old ones' mean log-likelihood."""
    offset = x - mean
    constant = lb.log(weight) - 0.5 * lb.log(variance) - LOG_ROOT_TWO_PI
    joint = constant - offset * offset * (0.5 / variance)
    evidence = lb.logsumexp(joint, 1, keepdims=True)
    responsibility = lb.exp(joint - evidence)
    count = lb.sum(responsibility, 0)
    shift = lb.sum(responsibility * offset, 0) / count
    spread = lb.sum(responsibility * offset * offset, 0) / count  # about the old mean
    return count / len(x), mean + shift, spread - shift * shift, lb.mean(evidence)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    true_mean, true_std = np.array([-3.0, 0.0, 4.0]), np.array([0.5, 1.0, 1.5])
    component = rng.choice(3, (20_000, 1), p=[0.2, 0.5, 0.3])
    x = rng.normal(true_mean[component], true_std[component])
    fitted = [np.full(3, 1 / 3), np.array([-1.0, 0.5, 2.0]), np.ones(3)]
    for _ in range(100):
        *fitted, likelihood = em_step(x, *fitted)
    weight, mean, variance = fitted
    print(f"weights {weight.round(2)}, means {mean.round(2)}, std {np.sqrt(variance).round(2)}")
    print(f"log-likelihood {likelihood:.4f} per point")
