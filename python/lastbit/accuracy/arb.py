"""True values from Arb, for the functions that MPFR lacks."""

from collections.abc import Callable

import gmpy2
from flint import arb, ctx
from gmpy2 import mpfr

_HUGE = 1 << 20  # an exponent that is far past every dtype's, and well within MPFR's


def from_arb(function: Callable[..., arb], *arguments: mpfr) -> mpfr:
    """The function at finite arguments, in as much working precision as it takes."""
    wanted = max(gmpy2.get_context().precision - 40, 72)
    balls = [arb((int(m), int(e))) for m, e in (mpfr(x).as_mantissa_exp() for x in arguments)]
    for doublings in range(9):
        with ctx.workprec((wanted + 44) << doublings):
            y = function(*balls)
        if y.rel_accuracy_bits() >= wanted:
            mantissa, exponent = map(int, y.mid().man_exp())
            return gmpy2.mul_2exp(mpfr(mantissa), min(max(exponent, -_HUGE), _HUGE))
    raise ArithmeticError(f"Arb has no value at {arguments}")


def is_cut_off(y: mpfr) -> bool:
    """Whether from_arb has limited y's exponent, so that y only stands for an overflow."""
    return bool(gmpy2.is_regular(y) and 0 <= gmpy2.get_exp(y) - _HUGE < _HUGE // 16)
