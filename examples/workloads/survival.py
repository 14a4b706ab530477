"""Fit the shape of gamma lifetimes, some of which are censored, by Newton's method."""

from typing import Any

import lastbit as lb
import numpy as np


@lb.fuse
def log_likelihood(time: Any, followed: Any, shape: Any) -> Any:
    """Of each subject, in units of the scale. A time beyond `followed` is censored there."""
    density = (shape - 1) * lb.log(time) - time - lb.lgamma(shape)
    return lb.where(time < followed, density, lb.log_gammaincc(shape, followed))


@lb.fuse
def with_derivatives(time: Any, followed: Any, shape: Any) -> tuple[Any, Any, Any]:
    """The log-likelihood, gradient and Hessian of each group, for arrays of subjects × groups."""
    slope = lb.derivative(log_likelihood, 2)
    value, gradient, hessian = (
        lb.sum(f(time, followed, shape), axis=0)
        for f in (log_likelihood, slope, lb.derivative(slope, 2))
    )
    return value, gradient, hessian


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    subjects, true_shape = 5000, np.array([0.6, 1.5, 4.0])
    time = rng.gamma(true_shape, size=(subjects, true_shape.size))
    followed = rng.uniform(0.1, 6, time.shape)
    shape = np.full(true_shape.size, 0.5)
    for _ in range(8):
        _, gradient, hessian = with_derivatives(time, followed, shape)
        shape -= gradient / hessian
    print(f"true {true_shape}, fitted {shape.round(2)} ± {((-hessian) ** -0.5).round(3)}")
