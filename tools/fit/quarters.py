"""Tables of four polynomials a binade, and series in 1/x beyond them, for math/quarters.h."""

import gmpy2
from gmpy2 import mpfr

from .floats import F32, F64, Format
from .header import Header
from .minimax import Function, fit

DEGREE = {F32: 6, F64: 13}


def quick(f: Function) -> Function:
    """f in fewer bits than the fit's own."""

    def lower(x: mpfr) -> mpfr:
        with gmpy2.context(precision=128):
            return f(x)

    return lower


def write_quarters(
    header: Header,
    name: str,
    note: str,
    f: Function,
    first: int,
    *,
    binades: int = 8,
    shift: int = 0,
    size: Function | None = None,
) -> None:
    """f(x) for x + shift from 2^first on. Errors count relative to `size`, by default to f."""
    edges = [2.0 ** (first + k // 4) * (1 + k % 4 / 4) - shift for k in range(4 * binades + 1)]
    for form in (F32, F64):
        pieces = [_piece(f, size, edges[k], edges[k + 1], form) for k in range(4 * binades)]
        turn = -(form.to_bits(2.0**first) >> (form.precision - 3)) % len(pieces)
        header.table(
            name,
            form,
            [row for row, _ in pieces[turn:] + pieces[:turn]],
            f"{note} The value at the centre in two words, then the higher coefficients.",
            max(error for _, error in pieces),
        )


def _piece(
    f: Function, size: Function | None, low: float, high: float, form: Format
) -> tuple[list[mpfr], mpfr]:
    centre = (low + high) / 2
    best = fit(
        quick(lambda t: f(centre + t)),
        low - centre,
        high - centre,
        DEGREE[form],
        form,
        weight=(lambda t: 1 / size(centre + t)) if size else None,
        split=1,
        rounds=1,
    )
    return [*form.split(best.coefficients[0]), *best.coefficients[1:]], best.error


def write_far(
    header: Header, name: str, note: str, f: Function, start: int, degrees: tuple[int, int]
) -> None:
    """f(x), which tends to a constant, in powers of 1/x for x >= start."""
    for form, degree in zip((F32, F64), degrees, strict=True):
        best = fit(quick(lambda u: f(1 / u)), 0, 1 / mpfr(start), degree, form, split=1, rounds=2)
        values = [*form.split(best.coefficients[0]), *best.coefficients[1:]]
        text = f"{note} In powers of 1/x, from {start} on; the constant has two words."
        header.constants(name, form, values, text, best.error)
