"""ndtr and its slope on an even grid, and the series that spans the gaps."""

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.normal import density, ndtr

from ..floats import F32, F64
from ..header import Header

ROWS = 512
LOWEST = -7.5
SPACING = 1 / 32


def build(header: Header) -> None:
    centres = [mpfr(LOWEST + k * SPACING) for k in range(ROWS)]
    for form, terms in (F32, 5), (F64, 10):
        series = [(-1) ** n / gmpy2.factorial(n + 1) for n in range(terms)]
        header.constants("kGaussianSeries", form, series, "(-1)^n / (n + 1)!")
        header.constant("kNdtrLowest", form, centres[0], "The first centre.")
        header.constant("kNdtrHighest", form, centres[-1], "The last, where ndtr rounds to 1.")
        header.constant("kNdtrSpacing", form, SPACING, "The distance between centres.")
        rows = [[*form.split(ndtr(c)), density(c)] for c in centres[:-1]]
        rows.append([mpfr(1), gmpy2.exp2(-100), mpfr(0)])
        header.table("kNdtrGrid", form, rows, "ndtr c in two words, and ndtr' c.")
