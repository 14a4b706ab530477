"""The normal distribution's tail without its Gaussian, and the grid of its logarithm."""

from itertools import product

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.erf import erfcx
from lastbit.accuracy.specs.normal import density, ndtr

from .. import mills
from ..floats import F32, F64, Format
from ..header import Header
from ..minimax import Fit, Function, fit

FAR = 7.4  # within the grid of ndtr
LOG_ROWS = 512
LOG_ORIGIN = 332  # the row of 0
DENSITY = 9  # rows per unit at 0
GROWTH = 2
LOG_DEPTH = 10.8  # the grid reaches this far to the left
LOG_STEP = 0.112  # ndtr changes by less than this share within half a row


def build(header: Header) -> None:
    def ratio(a: mpfr) -> mpfr:
        return erfcx(a / gmpy2.sqrt(2))

    peak = gmpy2.sqrt(2 / gmpy2.const_pi())
    for form, zero, degree in (F32, 14.625, 3), (F64, 38.75, 10):
        header.constants("kHalfNormalPeak", form, form.split(peak), "sqrt(2 / pi), in two words.")
        header.constant("kNormalLimit", form, zero, "x ndtr'(x) rounds to 0 from here on.")
        mills.near(header, "kNormalNearFit", form, ratio, zero, "erfcx(a / sqrt 2)")
        mills.far(header, "kNormalFarFit", form, ratio, FAR, degree, "erfcx(a / sqrt 2)")
    for form, degree in (F32, 3), (F64, 10):
        _log_grid(header, form)
        _log_step(header, form, degree)
    _log_left(header, lambda x: gmpy2.log(ratio(-x) / 2))


def _log_grid(header: Header, form: Format) -> None:
    def log_ndtr(x: mpfr) -> mpfr:
        return gmpy2.log1p(-ndtr(-x)) if x > 0 else gmpy2.log(ndtr(x))

    def row(place: int) -> list[mpfr]:
        depth = (gmpy2.sqrt(DENSITY**2 + 4 * GROWTH * abs(place)) - DENSITY) / (2 * GROWTH)
        c = form.round(gmpy2.sign(place) * depth, 16)
        return [c, density(c) / ndtr(c), *form.split(log_ndtr(c))]

    rows = [row(k - LOG_ORIGIN) for k in range(LOG_ROWS)]
    note = "{i, j, k}: the row of x is the integer nearest to i + x (j + k |x|)."
    header.constants("kLogNdtrPlace", form, [LOG_ORIGIN, DENSITY, GROWTH], note)
    header.constant("kLogNdtrLowest", form, rows[0][0], "In the first row.")
    header.constant("kLogNdtrHighest", form, rows[-1][0], "In the last row.")
    header.table("kLogNdtrGrid", form, rows, "c, the slope there, and log ndtr c in two words.")


def _log_left(header: Header, f: Function) -> None:
    def piece(form: Format, c: float, near: float, far: float, degree: int) -> Fit:
        return fit(
            lambda d: f(c + d), far - c, near - c, degree, form, weight=lambda d: 2 / (c + d) ** 2
        )

    single = piece(F32, -20, -LOG_DEPTH, -40, 10)
    header.constant("kLogNdtrNearCentre", F32, -20, "c.")
    note = "log ndtr x + x^2 / 2 in powers of x - c."
    header.constants("kLogNdtrNear", F32, single.coefficients, note, single.error)
    for form, end in (F32, -40), (F64, -128):
        header.constant("kLogNdtrNearEnd", form, end, "The polynomials stop just short of this.")

    # The row is the low bits of x's exponent and the top of its fraction, so 32 comes first.
    rows, errors = [], []
    for start, k in product((32, 64, 8, 16), range(4)):
        near, far = -start * (1 + k / 4), -start * (1 + (k + 1) / 4)
        c = (near + far) / 2
        found = piece(F64, c, min(near, max(far + 0.5, -LOG_DEPTH)), far, 10)
        rows.append([c, *found.coefficients])
        errors.append(found.error)
    header.table("kLogNdtrPieces", F64, rows, f"c, and {note}", max(errors))


def _log_step(header: Header, form: Format, degree: int) -> None:
    """Steps are long only on the left, where the result is at least (20 t)^4."""
    best = fit(
        lambda t: (gmpy2.log1p(t) - t) / t**2,
        -LOG_STEP,
        LOG_STEP,
        degree,
        form,
        weight=lambda t: t**2 / max(10 * abs(t), (20 * t) ** 4),
    )
    note = "log(1 + t) = t + t^2 P(t)."
    header.constants("kLogNdtrStep", form, best.coefficients, note, best.error)
