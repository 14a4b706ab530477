"""float32's pieces of tanh, and float64's tanh r on what the reduction of e^(2x) leaves."""

from itertools import pairwise

import gmpy2
from gmpy2 import mpfr

from .. import pieces
from ..floats import F32, F64
from ..header import Header
from ..minimax import fit

LIMIT = 9.25


def tanh_quotient(z: mpfr) -> mpfr:
    return gmpy2.tanh(gmpy2.sqrt(z)) / gmpy2.sqrt(z)


def build(header: Header) -> None:
    edges = [2 ** (k // 8) * (1 + k % 8 / 8) - 1 for k in range(27)] + [LIMIT]
    spans = [(low, high, (low + high) / 2, (high - low) / 8) for low, high in pairwise(edges[1:])]
    rows, error = pieces.near_identity(gmpy2.tanh, edges[1], spans, 4)
    header.constant("kTanhLimit", F32, LIMIT, "tanh rounds to 1 from here on.")
    header.table("kTanhPieces", F32, rows, "c, tanh c, and the coefficients of P.", error)

    reach = gmpy2.const_log2() / 4 * 1.0001
    series = fit(tanh_quotient, 0, reach**2, 6, F64, fixed=[1])
    note = "tanh(r) / r in r^2, for |r| <= ln 2 / 4."
    header.constants("kTanhSeries", F64, series.coefficients, note, series.error)
