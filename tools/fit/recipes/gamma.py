"""Pieces of lgamma, digamma and trigamma and their series beyond the pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.gamma import DIGAMMA_ZERO, lgamma, trigamma

from ..floats import F32, F64, Format, Real
from ..header import Header
from ..minimax import Function, accurate_point, evaluate, fit

DEGREE = {F32: 5, F64: 11}
REFLECTION_DEGREE = 14  # and one more for each derivative
# Eight pieces a binade. The last edge is where Stirling's series takes over.
EDGES = [2.0**exponent * (1 + k / 8) for exponent in range(-1, 3) for k in range(8)]
WIDE_EDGES = [2.0 ** (k // 8 - 12) * (1 + k % 8 / 8) for k in range(257)]  # float32's 32 binades

Row = tuple[list[Real], mpfr]  # the columns, and the error of their fit


@dataclass(frozen=True)
class Pieces:
    name: str
    exact: Function
    head: Function  # what Stirling's series is added to
    fixed: Sequence[Real] = ()  # that series' first coefficients
    zeros: Sequence[float] = ()
    offset: Real = 0  # what the code adds to every piece

    def write(self, header: Header, form: Format) -> None:
        rows = [self._piece(low, high, form) for low, high in pairwise(EDGES)]
        self._table(header, "Pieces", form, [*rows, self._stirling(form)], EDGES[0])
        if form == F32:
            rows = [self._piece(low, high, form, rounds=2) for low, high in pairwise(WIDE_EDGES)]
            self._table(header, "WidePieces", form, rows, WIDE_EDGES[0])

    def _table(self, header: Header, kind: str, form: Format, rows: list[Row], low: float) -> None:
        turn = -(form.to_bits(low) >> (form.precision - 4)) % len(rows)  # a float's bits index it
        header.table(
            f"k{self.name}{kind}",
            form,
            [columns for columns, _ in rows[turn:] + rows[:turn]],
            "Centre, value there, slope in two words, and the higher coefficients.",
            max(error for _, error in rows),
        )

    def _f(self, x: Real) -> mpfr:
        with gmpy2.context(precision=128):  # MPFR's gamma functions are slow at the fit's own
            return self.exact(mpfr(x)) - self.offset

    def _piece(self, low: float, high: float, form: Format, rounds: int = 8) -> Row:
        """A piece next to a zero is centred there, so that nothing cancels."""
        width = high - low
        near = [zero for zero in self.zeros if low - width < zero < high + width]
        if near:
            centre, value = form.round(near[0]), mpfr(0)
        else:  # leaning to the smaller end keeps the change from the centre small beside the result
            left, right = abs(self._f(low)), abs(self._f(high))
            ideal = low + width * left / (left + right)
            centre = accurate_point(self._f, ideal, width / 64, form, tries=64)
            value = form.round(self._f(centre))
        start, end = low - centre, high - centre
        best = fit(
            lambda t: self._f(centre + t),
            start,
            end,
            DEGREE[form],
            form,
            fixed=[value],
            split=2,
            rounds=rounds,
        )
        _, tangent, *higher = best.coefficients
        secant = form.round(tangent + higher[0] * (start + end) / 2)
        return [centre, value, secant, tangent - secant, *higher], best.error

    def _stirling(self, form: Format) -> Row:
        best = fit(
            lambda u: self._f(1 / u) - self.head(1 / u),
            0,
            1 / mpfr(EDGES[-1]),
            DEGREE[form],
            form,
            weight=lambda u: 1 / self.head(1 / u),
            fixed=self.fixed,
        )
        value, slope, *higher = best.coefficients
        return [0, value, slope, 0, *higher], best.error


def build(header: Header) -> None:
    header.constant("kGammaWideLow", F32, WIDE_EDGES[0], "The wide pieces start here.")
    header.constant("kGammaWideHigh", F32, WIDE_EDGES[-1], "They end here.")
    for form in (F32, F64):
        offset = form.round(gmpy2.digamma(form.round(DIGAMMA_ZERO)))
        header.constant("kDigammaAtZero", form, offset, "digamma at the float nearest its zero.")
        for pieces in (
            Pieces("Lgamma", lgamma, lambda x: (x - 0.5) * (gmpy2.log(x) - 1), zeros=[1, 2]),
            Pieces("Digamma", gmpy2.digamma, gmpy2.log, [-offset], [DIGAMMA_ZERO], offset),
            Pieces("Trigamma", trigamma, lambda x: 1 / x, [0, 0]),
        ):
            pieces.write(header, form)
    for order, name in enumerate(["Lgamma", "Digamma", "Trigamma"]):
        _reflection(header, name, order)


def _reflection(header: Header, name: str, order: int) -> None:
    """A derivative of log(pi r / sin(pi r)) = sum zeta(2k) r^2k / k, over r^(2 - order)."""
    series = [
        gmpy2.zeta(2 * k) / k * gmpy2.fac(2 * k) / gmpy2.fac(2 * k - order) for k in range(1, 48)
    ]
    best = fit(lambda z: evaluate(series, z), 0, 0.25, REFLECTION_DEGREE + order, F64, split=2)
    first, second, *higher = best.coefficients
    header.constants(
        f"k{name}Reflection",
        F64,
        [*F64.split(first), *F64.split(second), *higher],
        f"Derivative {order} of log(pi r / sin(pi r)), over r^{2 - order}, in powers of r^2."
        " The first two coefficients have two words each.",
        best.error,
    )
