"""The series that the incomplete gamma and beta functions share.

Each has a full form for float64 results, and a short one for float32 results. Both are float64.
"""

from collections.abc import Callable
from itertools import zip_longest

import gmpy2
from gmpy2 import mpfr, mpq

from ..floats import F64
from ..header import Header
from ..minimax import fit

STIRLING_FROM = 7.25
UNIFORM_TERMS = 30
Polynomial = list[mpq]


def both(
    header: Header,
    name: str,
    note: str,
    f: Callable[[mpfr], mpfr],
    interval: tuple[float, float],
    degrees: tuple[int, int],
    weight: Callable[[mpfr], mpfr] | None = None,
) -> None:
    for suffix, degree in zip(("", "Short"), degrees, strict=True):
        series = fit(f, *interval, degree, F64, weight=weight)
        header.constants(name + suffix, F64, series.coefficients, note, series.error)


def elementary(header: Header) -> None:
    def atanh_rest(z: mpfr) -> mpfr:
        s = gmpy2.sqrt(z)
        return ((2 * gmpy2.atanh(s) / s - 2) / z - mpfr(2) / 3 - 2 * z / 5) / (z * z)

    thirds_and_fifths = [*F64.split(mpfr(2) / 3), *F64.split(mpfr(2) / 5)]
    header.constants("kAtanhLeading", F64, thirds_and_fifths, "2/3 and 2/5, each as two words.")
    note = "2 atanh s = 2 s + 2 s^3 / 3 + 2 s^5 / 5 + s^7 P(s^2) for |s| <= 0.1716."
    both(header, "kAtanhRest", note, atanh_rest, (0, 0.0295), (7, 3), lambda z: z * z)

    note = "2 atanh s = 2 s + s^3 P(s^2). Taylor's terms, since derivatives are taken of them."
    header.constants("kAtanhTaylor", F64, [mpfr(2) / n for n in range(3, 60, 2)], note)

    reach = gmpy2.const_log2() / 2 * 1.0001
    series = fit(gmpy2.exp, -reach, reach, 8, F64, fixed=[1])
    note = "e^r for |r| <= ln 2 / 2."
    header.constants("kExpShort", F64, series.coefficients, note, series.error)
    note = "e^t = 1 + t + t^2 P(t) for t from -1.25 to 0.25."
    both(header, "kExpm1Rest", note, lambda t: (gmpy2.expm1(t) - t) / t**2, (-1.25, 0.25), (13, 8))


def gamma(header: Header) -> None:
    def stirling_rest(x: mpfr) -> mpfr:
        half_log_two_pi = gmpy2.log(2 * gmpy2.const_pi()) / 2
        return gmpy2.lngamma(x) - ((x - 0.5) * gmpy2.log(x) - x + half_log_two_pi)

    def piece(centre: float) -> Callable[[mpfr], mpfr]:
        return lambda t: gmpy2.exp(-1) / gmpy2.gamma(1 + (centre + t))

    def beyond(w: mpfr) -> mpfr:
        return gmpy2.exp(-stirling_rest(1 / w)) / gmpy2.sqrt(2 * gmpy2.const_pi())

    pieces = [(piece(k / 2), -0.25 if k else 0, 0.25) for k in range(int(2 * STIRLING_FROM) + 1)]
    for suffix, degree in ("", 13), ("Short", 8):
        fits = [fit(*each, degree, F64, split=1) for each in [*pieces, (beyond, 0, 1 / 7.2)]]
        rows = [[*F64.split(each.coefficients[0]), *each.coefficients[1:]] for each in fits]
        note = (
            "Row k is 1 / (e gamma(1 + a)) in a - k/2. The last is a^(a + 1/2) e^-a / gamma(1 + a)"
            " in 1 / a. The constant term has two words."
        )
        header.table(f"kGammaScale{suffix}", F64, rows, note, max(each.error for each in fits))

    def over_a(a: mpfr) -> mpfr:
        return (gmpy2.lngamma(1 + a) / a + gmpy2.const_euler()) / a

    header.constants("kEuler", F64, F64.split(gmpy2.const_euler()), "Euler's constant, two words.")
    note = "lgamma(1 + a) = a (a P(a) - Euler's constant) for a from 0 to 1."
    both(header, "kLgamma1p", note, over_a, (0, 1), (21, 12))

    def over_w(z: mpfr) -> mpfr:
        return stirling_rest(gmpy2.rec_sqrt(z)) / gmpy2.sqrt(z)

    note = "lgamma(x) less Stirling's formula is w P(w^2), for w = 1 / x <= 1/8."
    series = fit(over_w, 0, 1 / 64, 7, F64)
    header.constants("kStirlingRest", F64, series.coefficients, note, series.error)
    series = fit(over_w, 0, 1 / 8.5, 14, F64)
    note = "The same for x >= 3, and a little below for the sake of its derivatives."
    header.constants("kStirlingRestWide", F64, series.coefficients, note, series.error)
    series = fit(over_w, 0, 1 / 52, 3, F64)
    note = "The same for x >= 7.25."
    header.constants("kStirlingRestShort", F64, series.coefficients, note, series.error)
    header.constant("kHalfLogTwoPi", F64, gmpy2.log(2 * gmpy2.const_pi()) / 2, "log(2 pi) / 2.")

    def log_sinc(z: mpfr) -> mpfr:
        angle = gmpy2.const_pi() * gmpy2.sqrt(z)
        return gmpy2.log(angle / gmpy2.sin(angle)) / z

    series = fit(log_sinc, 0, 0.25, 14, F64)
    note = "log(pi r / sin(pi r)) = r^2 P(r^2) for |r| <= 1/2."
    header.constants("kLogSinc", F64, series.coefficients, note, series.error)


def _sum(*terms: Polynomial) -> Polynomial:
    return [sum(column, mpq(0)) for column in zip_longest(*terms, fillvalue=mpq(0))]


def _product(p: Polynomial, q: Polynomial) -> Polynomial:
    return _sum([], *([mpq(0)] * k + [c * d for d in q] for k, c in enumerate(p) if c))


def uniform_coefficients() -> list[Polynomial]:
    """The Taylor coefficients of z / u(z), as polynomials in the skew g.

    u u' = z (1 + g u - (1 - g^2) u^2 / 4), which is solved for u^2 and then u, term by term.
    """
    u: list[Polynomial] = [[], [mpq(1)]]
    square: list[Polynomial] = [[], [], [mpq(1)]]
    for n in range(1, UNIFORM_TERMS + 1):
        right = _sum([mpq(0), *u[n]], _product([mpq(-1, 4), mpq(0), mpq(1, 4)], square[n]))
        square.append([c * 2 / (n + 2) for c in right])
        known = _sum([], *(_product(u[k], u[n + 2 - k]) for k in range(2, n + 1)))
        u.append([c / 2 for c in _sum(square[n + 2], [-c for c in known])])
    f: list[Polynomial] = [[mpq(1)]]
    for n in range(1, UNIFORM_TERMS + 1):
        f.append([-c for c in _sum(*(_product(u[k + 1], f[n - k]) for k in range(1, n + 1)))])
    return f


def uniform(header: Header) -> None:
    f = uniform_coefficients()[1:]
    note = "Row n is the coefficient of z^(n + 1) in z / u(z), for the gamma function."
    header.table("kUniformGamma", F64, [[mpfr(sum(p))] for p in f], note)
    rows = [[*map(mpfr, p[(n + 1) % 2 : n + 2 : 2]), *[0] * 13][:13] for n, p in enumerate(f[:24])]
    note = "The same for the beta function: a polynomial in g^2, times g where n is even."
    header.table("kUniformBeta", F64, rows, note)


def rough_elementary(header: Header) -> None:
    series = fit(lambda f: gmpy2.log1p(f) / f, -0.25, 0.5, 6, F64, fixed=[1])
    note = "log(1 + f) = f P(f) for f from -1/4 to 1/2."
    header.constants("kRoughLog", F64, series.coefficients, note, series.error)
    series = fit(gmpy2.exp, -0.35, 0.35, 5, F64, fixed=[1, 1])
    header.constants("kRoughExp", F64, series.coefficients, "e^r for |r| <= 0.35.", series.error)


def rough_normal(header: Header) -> None:
    def ratio(w: mpfr) -> mpfr:
        z = 1 / w
        for _ in range(12):  # Newton's method on the logarithm of the tail
            tail = gmpy2.erfc(z / gmpy2.sqrt(2)) / 2
            density = gmpy2.exp(-z * z / 2) / gmpy2.sqrt(2 * gmpy2.const_pi())
            z += (gmpy2.log(tail) + 1 / (2 * w * w)) * tail / density
        return z * w

    series = fit(ratio, 1 / 39, 0.85, 7, F64, weight=lambda w: 1 / (w * w))
    note = "The z with a normal tail of exp(-t^2 / 2) is t P(1 / t), for tails up to 1/2."
    header.constants("kRoughNormal", F64, series.coefficients, note, series.error)


def rough_chi(header: Header) -> None:
    def ratio(w: mpfr) -> mpfr:
        level = 1 / (w * w) - 1
        z = level * w
        for _ in range(12):  # Newton's method on the logarithm of the tail
            tail = gmpy2.erfc(z)
            z += (
                (gmpy2.log(tail) + level)
                * tail
                * gmpy2.exp(z * z)
                * gmpy2.sqrt(gmpy2.const_pi())
                / 2
            )
        return z / (level * w)

    series = fit(ratio, 1 / 28, 0.9999, 9, F64)
    note = "The z with erfc z = exp(-l) is l w P(w), for w = 1 / sqrt(1 + l)."
    header.constants("kRoughErfcinv", F64, series.coefficients, note, series.error)


def build(header: Header) -> None:
    elementary(header)
    gamma(header)
    uniform(header)
    rough_elementary(header)
    rough_normal(header)
    rough_chi(header)
