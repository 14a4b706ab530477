"""float32's polynomial for log, and the rows and polynomials of log2 and log10."""

from itertools import pairwise

import gmpy2
from gmpy2 import mpfr

from ..floats import F32, F64, Format
from ..header import Header
from ..minimax import fit

CENTRAL = 0.022  # rows this near to 1 have c = 1


def build(header: Header) -> None:
    tail = fit(
        lambda f: (gmpy2.log1p(f) - f) / (f * f),
        -0.33334,
        0.33334,
        8,
        F32,
        weight=lambda f: f * f / gmpy2.log1p(f),
        fixed=[-0.5],
    )
    note = "log(1 + f) = f + f^2 P(f) for |f| <= 1/3."
    header.constants("kLogTail", F32, tail.coefficients, note, tail.error)
    for form, bits, start, shift, degree in (F32, 5, 0.875, 5 / 16, 3), (F64, 4, 0.75, 1 / 2, 9):
        edges = _edges(form, bits, start, shift)
        header.constant("kLogRowsLow", form, edges[0], "The least m in log2 and log10.")
        for base in 2, 10:
            _rows(header, form, edges, base, degree)


def _edges(form: Format, bits: int, start: float, shift: float) -> list[mpfr]:
    """Of 2^bits rows that fill a binade, evenly in their bits, from `shift` rows under `start`."""
    step = 1 << (form.precision - 1 - bits)
    first = form.to_bits(start) - int(step * shift)
    return [form.from_bits(first + k * step) for k in range(2**bits + 1)]


def _rows(header: Header, form: Format, edges: list[mpfr], base: int, degree: int) -> None:
    def words(argument: mpfr) -> list[mpfr]:
        """The first is short enough to add to any exponent."""
        value = gmpy2.log(argument) / gmpy2.log(base)
        low = gmpy2.remainder(value, form.ulp(200 if form is F32 else 1100))
        return [value - low, low]

    grain = 1 / mpfr(2 * len(edges) - 2)
    rows, ends = [], []
    for low, high in pairwise(edges):
        is_central = 1 - CENTRAL < low < high < 1 + CENTRAL
        c = mpfr(1) if is_central else gmpy2.rint(2 / (low + high) / grain) * grain
        rows.append([c, *words(1 / c)])
        ends += [c * low - 1, c * high - 1]
        if c != 1 and max(map(abs, ends[-2:])) > grain * form.ulp(low) * 2**form.precision:
            raise ArithmeticError(f"c m - 1 is inexact for m near {low}")
    header.table(f"kLog{base}Rows", form, rows, f"c, and -log{base} c in two words.")
    series = fit(
        lambda r: gmpy2.log1p(r) / r / gmpy2.log(base), min(ends), max(ends), degree, form, split=1
    )
    first, *others = series.coefficients
    note = f"log{base} 2, and the P with log{base}(1 + r) = r P(r)."
    values = [*words(mpfr(2)), *form.split(first), *others]
    header.constants(f"kLog{base}Series", form, values, note, series.error)
