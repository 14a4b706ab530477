"""sin(pi r) / (pi r) and its derivatives, for |r| <= 1/2."""

from functools import partial

import gmpy2

from ..floats import F32, F64
from ..header import Header
from ..minimax import evaluate, fit


def build(header: Header) -> None:
    pi = gmpy2.const_pi()
    series = [(-(pi**2)) ** k / gmpy2.fac(2 * k + 1) for k in range(1, 30)]
    for form, degree in ((F32, 4), (F64, 7)):
        header.constant("kSincPi", form, pi, "pi.")
        header.constant("kSincPiSquared", form, pi**2, "pi^2.")
        best = fit(partial(evaluate, series), 0, 0.25, degree, form, split=1)
        first, *higher = best.coefficients
        note = "(sinc(r) - 1) / z in powers of z = r^2; the constant has two words."
        header.constants("kSincSeries", form, [*form.split(first), *higher], note, best.error)
        for name, order, note in (("Slope", 1, "sinc'(r) / r."), ("Curvature", 2, "sinc''(r).")):
            terms = [c * 2 * k * (2 * k - 1) ** (order - 1) for k, c in enumerate(series, 1)]
            best = fit(partial(evaluate, terms), 0, 0.25, degree + (form == F64), form)
            header.constants(f"kSinc{name}", form, best.coefficients, note, best.error)
