"""What Stirling's formula leaves of log gamma(1 + x)."""

import gmpy2
from gmpy2 import mpfr

from ..header import Header
from ..quarters import write_quarters


def _rest(x: mpfr) -> mpfr:
    y = 1 + x
    return gmpy2.lngamma(y) - (y - 0.5) * gmpy2.log(y) + y


def build(header: Header) -> None:
    note = "lgamma(y) - (y - 1/2) log y + y, at y = 1 + x."
    write_quarters(header, "kFactorialPieces", note, _rest, 0, shift=1)
