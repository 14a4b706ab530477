"""Errors and inputs as text."""

import re
from collections.abc import Iterable


def figure(error: float) -> str:
    """Rounded up, to three decimals where it is small."""
    if error < 10:
        return f"{-(-error * 1000 // 1) / 1000:.3f}"
    return f"{-(-error // 1):,.0f}" if error < 1e6 else f"{error:.1e}".replace("e+0", "e+")


def hexadecimal(arguments: Iterable[float]) -> str:
    return ", ".join(re.sub(r"\.?0*p", "p", argument.hex()) for argument in arguments)
