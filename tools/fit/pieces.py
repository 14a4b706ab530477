"""float32 pieces of a function that starts out near f(a) = a, as erf and tanh do."""

from collections.abc import Sequence

from gmpy2 import mpfr

from .floats import F32
from .minimax import Fit, Function, accurate_point, fit

Span = tuple[float, float, float, float]  # the ends, a place for the centre, and its reach


def near_identity(
    f: Function, first_end: float, spans: Sequence[Span], degree: int
) -> tuple[list[list[mpfr]], mpfr]:
    """Rows of c, f(c) and P, with f(c + d) = f(c) + d P(d); and the largest error.

    The first row, up to `first_end`, has f(a) = a + a P(a) instead. The other centres lie at
    points where f is almost a float.
    """

    def around(c: mpfr, low: float, high: float) -> Fit:
        value = F32.round(f(c))
        return fit(
            lambda d: (f(c + d) - value) / d, low - c, high - c, degree, F32, weight=lambda d: d
        )

    first = fit(lambda a: f(a) / a - 1, 0, first_end, degree, F32, weight=lambda a: a / f(a))
    rows, errors = [[mpfr(0), mpfr(0), *first.coefficients]], [first.error]
    for low, high, near, reach in spans:
        c = accurate_point(f, near, reach, F32)
        piece = around(c, low, high)
        rows.append([c, f(c), *piece.coefficients])
        errors.append(piece.error)
    return rows, max(errors)
