"""Pieces of the normal quantile of e^-w."""

import gmpy2
from lastbit.accuracy.specs.ndtri_exp import ndtri_exp

from ..floats import F32, F64
from ..header import Header
from ..quarters import write_quarters


def build(header: Header) -> None:
    write_quarters(
        header,
        "kNdtriExpPieces",
        "ndtri_exp(-w).",
        lambda w: ndtri_exp(-w),
        -16,
        binades=32,
        size=lambda w: gmpy2.sqrt(1 + w),
    )
    for form in (F32, F64):
        header.constant("kNdtriExpLog", form, gmpy2.log(4 * gmpy2.const_pi()) / 2, "log(4 pi) / 2.")
