"""True derivatives of a Spec's function, as differences in as much precision as they need."""

import itertools
import math
from collections.abc import Callable, Sequence

import gmpy2
from gmpy2 import mpfr

Truth = Callable[..., mpfr]

_FIRST_STEP = 80  # bits under an argument's size; it passes the spacing of float64 by far
_AGREEMENT = 2.0**-60
_LOST_BITS = 48  # of the working precision, in a Spec's function


def true_derivative(f: Truth, at: Sequence[float], places: Sequence[int], top: int) -> mpfr:
    """f differentiated by the arguments at `places` in turn, at finite arguments.

    The step shrinks until two differences agree. They are one-sided and leave out the point itself,
    so at a pole or the edge of the domain this is a limit. Sizes far outside 2^±top count as 0 or
    infinite. NaN if there is no side on which f is defined.
    """
    tiny, huge = gmpy2.exp2(-top * 3 // 2), gmpy2.exp2(top * 3 // 2)
    bits = _FIRST_STEP
    if any(abs(at[k]) in (0, 1) for k in places):  # the other arguments then set the scale
        bits += max(abs(math.frexp(x)[1]) for x in at)
    for signs in itertools.product((1, -1), repeat=len(set(places))):
        sides = dict(zip(set(places), signs, strict=True))
        last, noise_before = _difference(f, at, places, sides, bits)
        if not gmpy2.is_nan(last):
            break
    else:
        return last
    while True:
        bits *= 2
        now, noise = _difference(f, at, places, sides, bits)
        if not gmpy2.is_finite(now):
            return now
        if max(abs(now), noise) < tiny:
            return mpfr(0)
        if noise < abs(now) * _AGREEMENT and (
            abs(now - last) <= abs(now) * _AGREEMENT or min(abs(now), abs(last)) > huge
        ):
            return now
        # The first step is small enough that growth this fast will go on.
        is_clear = noise < abs(now) and noise_before < abs(last) * _AGREEMENT
        if bits > 4 * top or (is_clear and abs(now / last) > 3 / 2):
            return now * gmpy2.inf() if abs(now) > max(abs(last), noise) else mpfr(0)
        last, noise_before = now, noise


def _difference(
    f: Truth, at: Sequence[float], places: Sequence[int], sides: dict[int, int], bits: int
) -> tuple[mpfr, mpfr]:
    """The difference quotient, and a bound on its rounding error."""
    exponents = [math.frexp(at[k])[1] for k in places]
    with gmpy2.context(precision=sum(bits + abs(e) for e in exponents) + bits + 104) as context:
        steps = [
            math.copysign(1, at[k]) * sides[k] * gmpy2.exp2(min(e, 0) - bits)
            for k, e in zip(places, exponents, strict=True)
        ]
        values: dict[tuple[mpfr, ...], mpfr] = {}
        total = mpfr(0)
        for counts in itertools.product((1, 2), repeat=len(places)):
            point = [mpfr(x) for x in at]
            for k, step, count in zip(places, steps, counts, strict=True):
                point[k] += count * step
            if tuple(point) not in values:
                values[tuple(point)] = f(*point)
            total += (-1) ** sum(counts) * values[tuple(point)]
        volume = math.prod(steps, start=mpfr(1))
        size = max(map(abs, values.values()))
        return total / volume, size / abs(volume) * gmpy2.exp2(_LOST_BITS - context.precision)
