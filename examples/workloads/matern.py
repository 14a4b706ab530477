"""The Matérn covariance of real order, with its derivatives by the length and the order."""

import math
from typing import Any

import lastbit as lb
import numpy as np


@lb.fuse
def covariance(distance: Any, length: Any, order: Any) -> Any:
    """2^(1 - v) z^v kv(v, z) / gamma(v), in logarithms: its factors overflow at high orders."""
    z = distance * (lb.sqrt(2 * order) / length)
    constant = (1 - order) * math.log(2) - lb.lgamma(order)
    return lb.where(distance == 0, 1, lb.exp(constant + order * lb.log(z) + lb.log_kv(order, z)))


@lb.fuse
def with_derivatives(distance: Any, length: Any, order: Any) -> tuple[Any, Any, Any]:
    by_length, by_order = (lb.derivative(covariance, k)(distance, length, order) for k in (1, 2))
    return covariance(distance, length, order), by_length, by_order


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 10, (150, 2))
    distance = np.linalg.norm(places[:, None] - places, axis=-1)
    true = np.array([1.5, 1.2])
    fields = np.linalg.cholesky(covariance(distance, *true)) @ rng.standard_normal((150, 20))
    scatter = fields @ fields.T / 20
    fitted = np.array([1.0, 0.8])
    for _ in range(8):  # Fisher scoring of a Gaussian process's likelihood
        kernel, *slopes = with_derivatives(distance, fitted[:1], fitted[1:])
        relative = np.linalg.solve(kernel, np.array(slopes))
        score = np.einsum("aij,ji->a", relative, np.linalg.solve(kernel, scatter - kernel))
        fitted += np.linalg.solve(np.einsum("aij,bji->ab", relative, relative), score)
    print(f"length and order: true {true}, fitted {fitted.round(2)}")
