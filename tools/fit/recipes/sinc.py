"""sin(pi r) / (pi r) and its derivatives, near 0."""

from functools import partial

import gmpy2

from ..floats import F32, F64
from ..header import Header
from ..minimax import evaluate, fit


def _deflated(terms: list[gmpy2.mpfr], zero: gmpy2.mpfr) -> tuple[gmpy2.mpfr, list[gmpy2.mpfr]]:
    """A polynomial's zero, by Newton's method from a guess, and its quotient by z - zero."""
    for _ in range(10):
        quotient = [evaluate(terms[k:], zero) for k in range(1, len(terms))]
        zero -= evaluate(terms, zero) / evaluate(quotient, zero)
    return zero, quotient


def build(header: Header) -> None:
    pi = gmpy2.const_pi()
    series = [(-(pi**2)) ** k / gmpy2.fac(2 * k + 1) for k in range(1, 30)]
    slope = [c * 2 * k for k, c in enumerate(series, 1)]
    zero, deflated = _deflated([c * (2 * k - 1) for k, c in enumerate(slope, 1)], gmpy2.mpfr(0.44))
    for form, degree in ((F32, 4), (F64, 7)):
        header.constant("kSincPi", form, pi, "pi.")
        header.constant("kSincPiSquared", form, pi**2, "pi^2.")
        best = fit(partial(evaluate, series), 0, 0.25, degree, form, split=1)
        first, *higher = best.coefficients
        note = "(sinc(r) - 1) / z in powers of z = r^2; the constant has two words."
        header.constants("kSincSeries", form, [*form.split(first), *higher], note, best.error)
        best = fit(partial(evaluate, slope), 0, 0.25, degree + (form == F64), form)
        header.constants("kSincSlope", form, best.coefficients, "sinc'(r) / r.", best.error)
        header.constants("kSincInflection", form, form.split(zero), "z at sinc's first inflection.")
        best = fit(partial(evaluate, deflated), 0, 1, 6 if form == F32 else 10, form)
        note = "sinc''(r) / (z - kSincInflection), for |r| <= 1."
        header.constants("kSincCurvature", form, best.coefficients, note, best.error)
