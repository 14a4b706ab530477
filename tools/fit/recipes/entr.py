"""The constant in the slope of entr."""

import gmpy2

from ..floats import F32, F64
from ..header import Header


def build(header: Header) -> None:
    for form in (F32, F64):
        header.constants("kEntrE", form, form.split(gmpy2.exp(1)), "e, in two words.")
