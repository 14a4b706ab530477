"""P-values of t, F and chi-squared statistics, as logarithms: the best of a screen underflow."""

import math
from typing import Any

import lastbit as lb
import numpy as np


def log_upper_f(f: Any, dfn: Any, dfd: Any) -> Any:
    return lb.log_betainc(dfd / 2, dfn / 2, dfd / (dfd + dfn * f))


@lb.fuse
def log_p_values(t: Any, f: Any, chi2: Any, dfn: Any, dfd: Any) -> tuple[Any, Any, Any]:
    """t is two-sided, with dfd degrees of freedom; chi2 has dfn."""
    return log_upper_f(t * t, 1, dfd), log_upper_f(f, dfn, dfd), lb.log_gammaincc(dfn / 2, chi2 / 2)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    tests, dfn, dfd = 1_000_000, 4, 5000
    t, f, chi2 = rng.standard_t(dfd, tests), rng.f(dfn, dfd, tests), rng.chisquare(dfn, tests)
    t[0], f[0], chi2[0] = 60, 900, 3600  # one real effect
    for name, log_p in zip(["t", "F", "χ²"], log_p_values(t, f, chi2, dfn, dfd), strict=True):
        share, least = np.mean(log_p < math.log(0.05)), log_p.min() / math.log(10)
        print(
            f"{name}: {share:.2%} of the p-values are under 0.05, and the least is 10^{least:.1f}"
        )
