"""Fit the degrees of freedom of a t copula to pairs of series, through the t quantiles."""

from typing import Any

import lastbit as lb
import numpy as np


@lb.fuse
def log_density(u: Any, v: Any, rho: Any, df: Any) -> Any:
    """u and v are days × pairs of uniforms; rho and df have a value per pair."""
    a, b = lb.stdtrit(df, u), lb.stdtrit(df, v)
    free = (1 - rho) * (1 + rho)
    constant = lb.log(df / 2) - 2 * lb.log_poch(df / 2, 0.5) - 0.5 * lb.log(free)
    joint = lb.log1p((a * a + b * b - 2 * rho * a * b) / (df * free))
    margins = lb.log1p(a * a / df) + lb.log1p(b * b / df)
    return constant - (df + 2) / 2 * joint + (df + 1) / 2 * margins


@lb.fuse
def score(u: Any, v: Any, rho: Any, df: Any) -> Any:
    """The gradient by the degrees of freedom, of each day."""
    return lb.derivative(log_density, 3)(u, v, rho, df)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    days, rho, true_df = 10_000, np.array([-0.5, 0.3, 0.7]), np.array([2.5, 4.0, 7.0])
    a, noise = rng.standard_normal((2, days, rho.size))
    spread = np.sqrt(true_df / rng.chisquare(true_df, a.shape))
    u, v = (lb.stdtr(true_df, z * spread) for z in (a, rho * a + np.sqrt(1 - rho**2) * noise))
    df = np.full(rho.size, 2.0)
    for _ in range(8):  # scoring, with the information estimated by the scores' squares
        each_day = score(u, v, rho, df)
        df += each_day.sum(0) / (each_day**2).sum(0)
    print(f"true {true_df}, fitted {df.round(1)}")
