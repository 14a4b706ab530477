"""Pieces and series of the modified Bessel functions of orders 0 and 1, and their derivatives."""

from collections.abc import Callable
from functools import partial

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.bessel import scaled_i, scaled_k

from ..floats import F32, F64
from ..header import Header
from ..minimax import Function, evaluate, fit
from ..quarters import write_far, write_quarters

Formula = Callable[[mpfr, mpfr, mpfr], mpfr]  # of x, and the scaled functions of orders 0 and 1

# The formula, and the j for which it falls like x^-(j + 1/2).
FIRST_KIND: dict[str, tuple[Formula, int]] = {
    "I0e": (lambda x, a, b: a, 0),
    "I1e": (lambda x, a, b: b / min(x, 1), 0),
    "I1Slope": (lambda x, a, b: a - b / x, 0),
    "I1Curvature": (lambda x, a, b: (b - (a - 2 * b / x) / x) / min(x, 1), 0),
    "I0eSlope": (lambda x, a, b: b - a, 1),
    "I0eCurvature": (lambda x, a, b: 2 * (a - b) - b / x, 2),
    "I1eSlope": (lambda x, a, b: a - b - b / x, 1),
    "I1eCurvature": (lambda x, a, b: 2 * (b - a) + (2 * b - a + 2 * b / x) / x, 2),
}
SECOND_KIND: dict[str, tuple[Formula, int]] = {
    "K0e": (lambda x, a, b: a, 0),
    "K1e": (lambda x, a, b: b, 0),
    "K0eSlope": (lambda x, a, b: a - b, 1),
    "K0eCurvature": (lambda x, a, b: 2 * (a - b) + b / x, 2),
}


def build(header: Header) -> None:
    for name, (formula, j) in FIRST_KIND.items():
        f = partial(_apply, formula, scaled_i)
        size = _envelope if name in ("I1eSlope", "I1eCurvature") else None
        note = f"{name} times (1 + x)^{j}."
        write_quarters(
            header, f"k{name}Pieces", note, partial(_raised, f, j), 0, shift=1, size=size
        )
        _far(header, name, f, j, 255, (2, 5))
    for name, (formula, j) in SECOND_KIND.items():
        f = partial(_apply, formula, scaled_k)
        write_quarters(header, f"k{name}Pieces", f"{name}.", f, -2)
        _far(header, name, f, j, 64, (3, 7))
    _near_zero(header)


def _apply(formula: Formula, kind: Callable[[mpfr], tuple[mpfr, ...]], x: mpfr) -> mpfr:
    return formula(x, *kind(x))


def _raised(f: Function, j: int, x: mpfr) -> mpfr:
    return f(x) * (1 + x) ** j


def _envelope(x: mpfr) -> mpfr:
    """The size of a raised derivative that has a zero."""
    return gmpy2.rec_sqrt(1 + x) / 4


def _far(
    header: Header, name: str, f: Function, j: int, start: int, degrees: tuple[int, int]
) -> None:
    note = f"{name} times x^{j + 0.5}."
    write_far(header, f"k{name}Far", note, lambda x: f(x) * x ** (j + 0.5), start, degrees)


def _near_zero(header: Header) -> None:
    """The power series of DLMF 10.31, in z = x^2."""
    constant = gmpy2.log(2) - gmpy2.const_euler()
    harmonic = [sum((1 / mpfr(i) for i in range(1, k + 1)), mpfr(0)) for k in range(22)]
    even = [1 / (4**k * gmpy2.fac(k) ** 2) for k in range(1, 21)]
    odd = [1 / (2 * 4**k * gmpy2.fac(k) * gmpy2.fac(k + 1)) for k in range(20)]
    k0_rest = [c * (constant + harmonic[k + 1]) for k, c in enumerate(even)]
    k1_rest = [-c * (constant + (harmonic[k] + harmonic[k + 1]) / 2) for k, c in enumerate(odd)]
    for form, degree in ((F32, 2), (F64, 5)):
        header.constants("kK0Constant", form, form.split(constant), "c = log 2 - Euler's gamma.")
        for name, series, note in (
            ("kK0Log", even, "P in k0(x) = c - log x + z (Q(z) - P(z) log x)."),
            ("kK0Rest", k0_rest, "Q of the same, for z = x^2 <= 1/16."),
            ("kK1Log", odd, "P in x k1(x) = 1 + z (Q(z) + P(z) log x)."),
            ("kK1Rest", k1_rest, "Q of the same."),
        ):
            best = fit(partial(evaluate, series), 0, 1 / 16, degree, form)
            header.constants(name, form, best.coefficients, note, best.error)
