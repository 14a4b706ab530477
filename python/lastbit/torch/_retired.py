"""What stored calls meant, where lastbit's function of that name has since changed."""

from typing import Any

from lastbit import _core, _functions


def _float_pow(x: Any, y: Any, *, out: Any = None) -> Any:
    """pow of lastbit 0.1.0, which computed integers in float32."""
    if not any("float" in _core.dtype_of(v) for v in (x, y) if not isinstance(v, int)):
        x, y = (v if isinstance(v, int) else _functions.astype(v, "float32") for v in (x, y))
    return _functions.pow(x, y, out=out)


def sum_step(x: Any, axes: Any, keepdims: bool, dtype: Any) -> Any:
    """`step.sum`, from when there was no other reduction."""
    return _core.reduce("sum", x, axes, keepdims, dtype, 0)


CALLS = {"float_pow": _float_pow}
