"""Debye's expansion in logarithms, and the gamma function's part in Temme's series."""

from fractions import Fraction
from functools import partial

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.bessel_order import debye_polynomials

from ..floats import F64
from ..header import Header
from ..minimax import evaluate, fit

TERMS = 18


def _logarithm(rows: list[list[Fraction]]) -> list[list[Fraction]]:
    """Of a series in g whose coefficients are polynomials: k L_k = k u_k - sum j L_j u_(k-j)."""
    logs = [[Fraction(0)]]
    for k in range(1, len(rows)):
        row = list(rows[k])
        for j in range(1, k):
            for m, a in enumerate(logs[j]):
                for n, b in enumerate(rows[k - j]):
                    row[m + n] -= a * b * j / k
        logs.append(row)
    return logs


def build(header: Header) -> None:
    pi = gmpy2.const_pi()
    series = [c for row in _logarithm(debye_polynomials(TERMS)) for c in row]
    note = "L(g, t): for each power k of g, the k + 1 coefficients of a polynomial in t."
    header.constants("kDebyeSeries", F64, [mpfr(c.numerator) / c.denominator for c in series], note)
    roots = [gmpy2.rec_sqrt(2 * pi), gmpy2.sqrt(pi / 2)]
    header.constants("kDebyeConstant", F64, roots, "1 / sqrt(2 pi) for I, and sqrt(pi / 2) for K.")
    balance = mpfr(1.2)
    for _ in range(80):
        balance = gmpy2.coth(balance)
    balance = F64.round(balance)
    note = "The c with c = coth c, which is W / v where W = v asinh(v / x)."
    header.constant("kDebyeBalance", F64, balance, note)
    header.constants("kDebyeShrink", F64, F64.split(gmpy2.exp(-balance)), "e^-c, in two words.")

    constant = gmpy2.log(2) - gmpy2.const_euler()
    header.constants("kTemmeConstant", F64, F64.split(constant), "log 2 - Euler's constant.")
    inverses = [[1 / mpfr(max(k, 1))] for k in range(181)]
    header.table("kTemmeInverses", F64, inverses, "1 / k, since a GPU divides slowly.")

    def even(z: mpfr) -> mpfr:
        return gmpy2.sqrt(pi * gmpy2.sqrt(z) / gmpy2.sin(pi * gmpy2.sqrt(z)))

    odd = [-gmpy2.zeta(k) / k for k in range(3, 100, 2)]
    for name, f, note in (
        ("kTemmeEven", even, "sqrt(gamma(1 + m) gamma(1 - m)), in powers of m^2 <= 1/4."),
        (
            "kTemmeOdd",
            partial(evaluate, odd),
            "The odd part of lgamma(1 + m) from m^3 on, over m^3.",
        ),
    ):
        best = fit(f, 0, 0.25, 17, F64)
        header.constants(name, F64, best.coefficients, note, best.error)
    for name, first in ("Cosh", 0), ("Sinhc", 1):
        terms = [1 / gmpy2.fac(2 * k + first) for k in range(11)]
        note = f"{'sinh(y) / y' if first else 'cosh y'}, in powers of y^2 <= 1."
        header.constants(f"kTemme{name}", F64, terms, note)
