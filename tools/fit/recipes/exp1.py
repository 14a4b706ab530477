"""Pieces and series of the exponential integral."""

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.arb import from_arb

from ..floats import F32, F64
from ..header import Header
from ..minimax import evaluate, fit
from ..quarters import write_far, write_quarters


def _scaled(x: mpfr) -> mpfr:
    return from_arb(lambda a: a.expint(1) * a.exp(), x)


def build(header: Header) -> None:
    write_quarters(header, "kExp1Pieces", "e^x exp1(x).", _scaled, -2)
    write_far(header, "kExp1Far", "x e^x exp1(x).", _far, 64, (4, 9))
    series = [(-1) ** (k + 1) / (k * gmpy2.fac(k)) for k in range(2, 40)]
    for form, degree in ((F32, 3), (F64, 8)):
        header.constants("kExp1Euler", form, form.split(gmpy2.const_euler()), "Euler's gamma.")
        best = fit(lambda x: evaluate(series, x), 0, 0.25, degree, form)
        note = "P in exp1(x) = x + x^2 P(x) - gamma - log x, for x <= 1/4."
        header.constants("kExp1Near", form, best.coefficients, note, best.error)


def _far(x: mpfr) -> mpfr:
    return x * _scaled(x)
