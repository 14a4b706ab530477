"""The pieces and the grid of erf, and erfcx for the tails."""

from itertools import pairwise

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.erf import erfcx, erfcx_slope

from .. import mills
from ..floats import F32, F64
from ..header import Header
from ..minimax import Fit, accurate_point, fit

PIECE_WIDTH = 0.8
PIECE_DEGREE = 7
GRID_ROWS = 512
GRID_STEP = 3 / 256
RAMP_TOP = 15 / 16


def build(header: Header) -> None:
    peak = 2 / gmpy2.sqrt(gmpy2.const_pi())
    _pieces(header)
    _grid(header, peak)

    def root(a: mpfr) -> mpfr:
        return gmpy2.sqrt(-erfcx_slope(a) / peak)

    for form, zero, far, degree in (F32, 10.125, 9, 3), (F64, 27.25, 26, 5):
        header.constants("kErfPeak", form, form.split(peak), "2 / sqrt(pi), in two words.")
        header.constants("kErfcRootTwo", form, form.split(gmpy2.sqrt(2)), "In two words.")
        header.constant("kErfcLimit", form, zero, "erfc rounds to 0 from here on.")
        header.constant("kErfcxFar", form, far, "e^(x^2) is far from overflow up to here.")
        for name, f, limit, what in (
            ("kErfcx", erfcx, zero, "erfcx(a)"),
            ("kErfcxSlopeRoot", root, far, "sqrt(erfcx'(a) / erfcx'(0))"),
        ):
            mills.near(header, f"{name}NearFit", form, f, limit, what)
            mills.far(header, f"{name}FarFit", form, f, far, degree, what)


def _pieces(header: Header) -> None:
    limit = 4

    def around(c: mpfr, low: float, high: float) -> Fit:
        value = F32.round(gmpy2.erf(c))
        return fit(
            lambda d: (gmpy2.erf(c + d) - value) / d,
            low - c,
            high - c,
            PIECE_DEGREE,
            F32,
            weight=lambda d: d,
        )

    first = fit(
        lambda a: gmpy2.erf(a) / a - 1,
        0,
        PIECE_WIDTH,
        PIECE_DEGREE,
        F32,
        weight=lambda a: a / gmpy2.erf(a),
    )
    rows, errors = [[mpfr(0), mpfr(0), *first.coefficients]], [first.error]
    for low, high in pairwise([PIECE_WIDTH, 2 * PIECE_WIDTH, 3 * PIECE_WIDTH, limit]):
        # Left of the middle, so that erf moves about as far on either side.
        c = accurate_point(gmpy2.erf, low + 0.3, 1 / 64, F32)
        piece = around(c, low, high)
        rows.append([c, gmpy2.erf(c), *piece.coefficients])
        errors.append(piece.error)
    header.constant("kErfLimit", F32, limit, "erf rounds to 1 from here on.")
    header.constant("kErfPiecesPerUnit", F32, 1 / PIECE_WIDTH, "The last piece is longer.")
    header.table("kErfPieces", F32, rows, "c, erf c, and the coefficients of P.", max(errors))


def _grid(header: Header, peak: mpfr) -> None:
    centres = [mpfr(k * GRID_STEP) for k in range(GRID_ROWS)]
    header.constant("kErfLimit", F64, centres[-1], "erf rounds to 1 from here on.")
    header.constant("kErfStep", F64, GRID_STEP, "The distance between centres.")
    header.constant("kErfRampTop", F64, RAMP_TOP, "min(c, top) stays near erf c.")
    header.table(
        "kErfGrid",
        F64,
        [[gmpy2.erf(c) - min(c, RAMP_TOP), peak * gmpy2.exp(-c * c) - 1] for c in centres],
        "erf c - min(c, top) and erf' c - 1.",
    )
