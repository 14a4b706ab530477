"""float32's grid of ndtr, and float64's pieces of the logarithms of erfc and ndtr."""

from itertools import pairwise, product

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.erf import erfc
from lastbit.accuracy.specs.normal import density, ndtr

from ..floats import F32, F64
from ..header import Header
from ..minimax import Fit, Function, fit, fit_terms

RAISED = 2**64  # 1 / kTailScale in float32, and its root in float64
ROWS = 1024
SPACING = 5 / 256
LOWEST = -740 * SPACING
DEGREE = 12
GRAIN = 2.0**-40  # multiples of this are floats up to the largest exponent
STEPS = 16  # of the exponential's table, per binade


def build(header: Header) -> None:
    _grid(header)
    _pieces(header, "kErfcTail", erfc, 1, 27.25)
    _pieces(header, "kNdtrTail", lambda a: ndtr(-a), 0.5, 38.75)
    _exponential(header)


def _grid(header: Header) -> None:
    centres = [mpfr(LOWEST + k * SPACING) for k in range(ROWS)]
    header.constant("kNdtrLowest", F32, centres[0], "The first centre: x ndtr x rounds to 0.")
    header.constant("kNdtrHighest", F32, centres[-1], "The last, where ndtr rounds to 1.")
    header.constant("kNdtrSpacing", F32, SPACING, "The distance between centres.")
    rows = [[*F32.split(ndtr(c) * RAISED), density(c) * RAISED] for c in centres]
    rows[centres.index(0)][1] = mpfr(RAISED) / 2**40  # not 0, so that x times it is normal
    header.table("kNdtrGrid", F32, rows, "ndtr c in two words, and ndtr' c, times 2^64.")

    terms, values = [], []
    for c, k in product(centres[::31], [k for k in range(-8, 9) if k]):
        d = mpfr(k * SPACING / 16)
        v, share = d * (c + d / 3), d * density(c) / ndtr(c + d)
        terms.append([share * v**n for n in range(1, 5)])
        values.append(1 - ndtr(c) / ndtr(c + d) - share)
    best = fit_terms(list(zip(*terms, strict=True)), values, F32)
    header.constants("kNdtrStep", F32, best.coefficients, "step = d + d v P(v).", best.error)


def _pieces(header: Header, name: str, tail: Function, rate: float, limit: float) -> None:
    def level(a: mpfr) -> mpfr:
        return gmpy2.log(tail(a)) + rate * a * a

    scale = F64.round(mpfr(14.99) / limit)
    edges = [(gmpy2.sqrt(2 ** (k // 2) * (1 + k % 2 / 2)) - 1) / scale for k in range(17)]
    rows, errors = [], []
    for low, high in pairwise(edges):
        c, piece = _piece(level, low, high)
        rows.append([c, *piece.coefficients])
        errors.append(piece.error)
    header.constants(name, F64, [rate, limit, scale], "The rate, the limit and 1 / s.")
    # The square of 1 + a / s starts in the binade of 1, which is the last of each eight.
    note = "c, and G in powers of a - c."
    header.table(f"{name}Pieces", F64, rows[2:] + rows[:2], note, max(errors))


def _piece(f: Function, low: mpfr, high: mpfr) -> tuple[mpfr, Fit]:
    """Around a float where f is almost a multiple of GRAIN, and its slope almost a float."""

    def slope(a: mpfr) -> mpfr:
        return (f(a + 2.0**-40) - f(a - 2.0**-40)) * 2**39

    def miss(a: mpfr) -> mpfr:
        tilt = abs(slope(a) - F64.round(slope(a))) * (high - low) / 8
        return abs(gmpy2.remainder(f(a), GRAIN)) + tilt

    # Near 0, a - c is rounded; by half as much if c is under 1/4.
    middle = (low + high) / 2 if low else 0.425 * high
    starts = (middle * (1 + gmpy2.frac(k * gmpy2.sqrt(2)) / 1024) for k in range(96))
    c = min((F64.round(a - gmpy2.remainder(f(a), GRAIN) / slope(a)) for a in starts), key=miss)
    short = f(c) - gmpy2.remainder(f(c), GRAIN)
    return c, fit(
        lambda d: f(c + d), low - c, high - c, DEGREE, F64, weight=lambda _: mpfr(1), fixed=[short]
    )


def _exponential(header: Header) -> None:
    step = gmpy2.const_log2() / STEPS
    low = gmpy2.remainder(step, GRAIN)
    header.constant("kTailStepsPerUnit", F64, 1 / step, "16 / log 2.")
    header.constants("kTailStep", F64, [step - low, low], "log(2) / 16, high and low.")
    rows = []
    for k in range(STEPS):
        power = gmpy2.exp(k * step) * RAISED**2
        rounded = F64.round(power)
        rows.append([F64.from_bits(F64.to_bits(rounded) - (k << 48)), power / rounded - 1])
    note = "2^(128 + k / 16) with k 2^48 taken from its bits, and its relative rounding error."
    header.table("kTailPowers", F64, rows, note)
    reach = step / 2 + 0.02  # n is chosen without d^2 Q(d)
    series = fit(gmpy2.exp, -reach, reach, 7, F64, fixed=[1, 1])
    header.constants("kTailExp", F64, series.coefficients, "e^r.", series.error)
