"""The entropy's term, -x log x."""

import gmpy2
from gmpy2 import mpfr

from ..spec import Spec


def entr(x: mpfr) -> mpfr:
    return -gmpy2.inf() if x < 0 else mpfr(0) if x == 0 else -x * gmpy2.log(x)


SPECS = [
    Spec(
        "entr",
        entr,
        [(0, 1)],
        [[(0.5, 2)], [(1, 1000)]],
        [0.36787944117144233, 2.0**-100, 2.0**-132, 2.0**-1031, 4.03e36, 2.55e305],
        slope=lambda x: -1 - gmpy2.log(x),
        peers={"scipy": "special.entr", "torch": "special.entr"},
    ),
]
