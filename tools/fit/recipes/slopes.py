"""The second derivative of erfcx, and the constants of other derivatives."""

import gmpy2
from gmpy2 import mpfr
from lastbit.accuracy.specs.erf import erfcx, erfcx_slope

from .. import mills
from ..floats import F32, F64
from ..header import Header


def _root(a: mpfr) -> mpfr:
    return gmpy2.cbrt(erfcx(a) + a * erfcx_slope(a))


def build(header: Header) -> None:
    pi = gmpy2.const_pi()
    what = "cbrt(erfcx''(a) / 2)"
    for form, far, degree in (F32, 9, 3), (F64, 26, 5):
        header.constant("kDensityPeak", form, gmpy2.rec_sqrt(2 * pi), "1 / sqrt(2 pi).")
        header.constant("kRootHalf", form, gmpy2.rec_sqrt(2), "1 / sqrt(2).")
        header.constant("kMillsAtZero", form, gmpy2.sqrt(pi / 2), "sqrt(pi / 2).")
        header.constant("kCurvatureLinear", form, -4 * gmpy2.rec_sqrt(pi), "-4 / sqrt(pi).")
        header.constant("kCurvatureRootFar", form, far, "Where the two fits meet.")
        mills.near(header, "kCurvatureRootNearFit", form, _root, far, what)
        mills.far(header, "kCurvatureRootFarFit", form, _root, far, degree, what)
