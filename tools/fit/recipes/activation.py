"""The constants in the tanh form of gelu."""

import gmpy2
from gmpy2 import mpfr

from ..floats import F32, F64
from ..header import Header


def build(header: Header) -> None:
    linear = gmpy2.sqrt(8 / gmpy2.const_pi())
    cubic = linear * mpfr("0.044715")
    for form in (F32, F64):
        header.constants("kGeluTanhLinear", form, form.split(linear), "c1 = sqrt(8 / pi).")
        header.constants("kGeluTanhCubic", form, form.split(cubic), "c3 = 0.044715 c1.")
