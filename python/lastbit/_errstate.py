"""NumPy's handling of floating-point errors, for python/native/breaks.cc."""

import contextvars

import numpy as np


def _variable() -> contextvars.ContextVar[object]:
    with np.errstate():
        (variable,) = contextvars.copy_context()
    return variable


# Where NumPy keeps that state: the one variable that it sets in an empty context.
VARIABLE = contextvars.Context().run(_variable)


def raises() -> bool:
    """Whether an error does more than print."""
    return not {"raise", "call", "log"}.isdisjoint(np.geterr().values())
