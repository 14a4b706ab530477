"""The series that spans the gaps in a grid of a Gaussian's integral."""

import gmpy2

from ..floats import F32, F64
from ..header import Header


def build(header: Header) -> None:
    for form, terms in (F32, 5), (F64, 10):
        series = [(-1) ** n / gmpy2.factorial(n + 1) for n in range(terms)]
        header.constants("kGaussianSeries", form, series, "(-1)^n / (n + 1)!")
