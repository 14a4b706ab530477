"""Constants of Euler and Maclaurin's series, and of the factorial in polygamma."""

import gmpy2
from gmpy2 import mpfr

from ..floats import F64
from ..header import Header
from ..minimax import fit


def build(header: Header) -> None:
    pi, e = gmpy2.const_pi(), gmpy2.exp(1)
    bernoulli = [-2 * gmpy2.zeta(2 * j) / (-4 * pi**2) ** j for j in range(1, 13)]
    header.constants("kZetaBernoulli", F64, bernoulli, "B_2j / (2j)!, from j = 1.")

    def cubes(z: mpfr) -> mpfr:
        t = gmpy2.sqrt(z)
        return pi**3 * gmpy2.tan(pi * t) / gmpy2.cos(pi * t) ** 2 / t

    best = fit(cubes, 0, 1 / 64, 10, F64)
    note = "(zeta(3, 1/2 - t) - zeta(3, 1/2 + t)) / t in powers of t^2, for t <= 1/8."
    header.constants("kZetaCubes", F64, best.coefficients, note, best.error)

    def factor(n: mpfr) -> mpfr:
        return gmpy2.exp(gmpy2.lngamma(n + 1) + n * (1 - gmpy2.log(n))) if n else mpfr(1)

    header.constants("kPolygammaInverseE", F64, F64.split(1 / e), "1 / e, in two words.")
    header.table("kPolygammaFactors", F64, [[factor(mpfr(n))] for n in range(16)], "n! (e / n)^n.")
    best = fit(lambda u: factor(1 / u) * gmpy2.sqrt(u), 0, 1 / 16, 7, F64)
    note = "n! (e / n)^n / sqrt(n) in powers of 1 / n, for n >= 16."
    header.constants("kPolygammaStirling", F64, best.coefficients, note, best.error)
