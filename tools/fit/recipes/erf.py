"""The pieces of erf, and erfcx for the tails."""

from itertools import pairwise

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.erf import erfcx, erfcx_slope

from .. import mills, pieces
from ..floats import F32, F64
from ..header import Header
from ..minimax import Fit, accurate_point, fit

PIECE_WIDTH = 0.8
PIECE_DEGREE = 7
RAMP_LIMIT = 5.9375
RAMP_DENSITY = 4.25, -0.278  # a is in the row nearest to a P(a)
RAMP_ROWS = 4
RAMP_DEGREE = 11


def build(header: Header) -> None:
    peak = 2 / gmpy2.sqrt(gmpy2.const_pi())
    _pieces(header)
    _ramp(header)
    header.constants("kErfcRootTwo", F32, F32.split(gmpy2.sqrt(2)), "In two words.")

    def root(a: mpfr) -> mpfr:
        return gmpy2.sqrt(-erfcx_slope(a) / peak)

    for form, zero, far, degree in (F32, 10.125, 9, 3), (F64, 27.25, 26, 5):
        header.constants("kErfPeak", form, form.split(peak), "2 / sqrt(pi), in two words.")
        header.constant("kErfcxFar", form, far, "e^(x^2) is far from overflow up to here.")
        for name, f, limit, what in (
            ("kErfcx", erfcx, zero, "erfcx(a)"),
            ("kErfcxSlopeRoot", root, far, "sqrt(erfcx'(a) / erfcx'(0))"),
        ):
            mills.near(header, f"{name}NearFit", form, f, limit, what)
            mills.far(header, f"{name}FarFit", form, f, far, degree, what)


def _pieces(header: Header) -> None:
    limit = 4
    ends = pairwise([PIECE_WIDTH, 2 * PIECE_WIDTH, 3 * PIECE_WIDTH, limit])
    # Centres are left of the middle, so that erf moves about as far on either side.
    spans = [(low, high, low + 0.3, 1 / 64) for low, high in ends]
    rows, error = pieces.near_identity(gmpy2.erf, PIECE_WIDTH, spans, PIECE_DEGREE)
    header.constant("kErfLimit", F32, limit, "erf rounds to 1 from here on.")
    header.constant("kErfPiecesPerUnit", F32, 1 / PIECE_WIDTH, "The last piece is longer.")
    header.table("kErfPieces", F32, rows, "c, erf c, and the coefficients of P.", error)


def _ramp(header: Header) -> None:
    linear, square = map(F64.round, RAMP_DENSITY)

    def edge(place: float) -> mpfr:
        return (gmpy2.sqrt(linear**2 + 4 * square * place) - linear) / (2 * square)

    def piece(row: int, low: mpfr, high: mpfr) -> tuple[mpfr, Fit]:
        def rest(a: mpfr) -> mpfr:
            return gmpy2.erf(a) - (a if row < RAMP_ROWS else 1)

        c = accurate_point(rest, (low + high) / 2, 1 / 256, F64, 32) if row else mpfr(0)
        return c, fit(
            lambda d: rest(c + d),
            low - c,
            high - c,
            RAMP_DEGREE,
            F64,
            weight=lambda d: 1 / gmpy2.erf(c + d),
            fixed=[] if row else [0],
        )

    edges = [mpfr(0), *(edge(k + 0.5) for k in range(15)), mpfr(RAMP_LIMIT)]
    fits = [piece(row, *ends) for row, ends in enumerate(pairwise(edges))]
    header.constant("kErfLimit", F64, RAMP_LIMIT, "erf rounds to 1 from here on.")
    header.constants("kErfDensity", F64, [linear, square], "a is in the row nearest to a P(a).")
    header.constant("kErfRampEnd", F64, edges[RAMP_ROWS], "Rows with a lower c have the ramp a.")
    rows = [[c, *found.coefficients] for c, found in fits]
    error = max(found.error for _, found in fits)
    header.table("kErfPieces", F64, rows, "c, and erf less the ramp in powers of a - c.", error)
