"""Where a stand-in's answer depends on the code that asks.

The operators of pandas, xarray and numpy.ma choose by the other operand's class, which a stand-in
does not have.
"""

import dis
import functools
import itertools
import sys
from types import CodeType, FrameType
from typing import Any

import numpy as np

from lastbit import _core
from lastbit._captures import source_start

_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv"}
_ARITHMETIC |= {"power": "pow", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_ARITHMETIC |= {"floor_divide": "floordiv", "remainder": "mod"}
_ARITHMETIC |= {"left_shift": "lshift", "right_shift": "rshift"}
_COMPARISONS = {"less": "gt", "less_equal": "ge", "greater": "lt", "greater_equal": "le"}
_COMPARISONS |= {"equal": "eq", "not_equal": "ne"}
# The method of the right operand that takes the place of each ufunc.
_REFLECTED = {ufunc: f"__r{name}__" for ufunc, name in _ARITHMETIC.items()}
_REFLECTED |= {ufunc: f"__{name}__" for ufunc, name in _COMPARISONS.items()}
# Functions of pandas that take only an ndarray for an array, and go on to convert it.
_CONVERTERS = ("_align_for_op", "is_bool_indexer", "is_array_like")


def class_for(x: Any, caller: FrameType) -> type | None:
    """The class that a stand-in claims to have, if any."""
    if caller.f_code.co_name == "__instancecheck__":  # of an abstract base class
        caller = caller.f_back or caller
    if caller.f_code.co_name == "_binary_op" and _is_xarray_operator(caller):
        dataset: type = sys.modules["xarray"].Dataset
        return dataset  # to which that operator gives way
    package, function = _package(caller), caller.f_code.co_name
    if _core.has_labels(x):
        # Its library would otherwise take the values by position. But pandas passes a ufunc on to
        # an unknown class, and numpy.ma, which finds any mask, would make its result a `type(x)`.
        is_unknown = function == "array_ufunc" or (
            package == "numpy" and "type" in caller.f_code.co_names
        )
        return None if is_unknown else _core.type_of(x)
    if package != "lastbit" and caller.f_lasti in _tensor_tests(caller.f_code):
        kind = _core.type_of(x)
        if hasattr(kind, "__torch_function__") and "isinstance" not in caller.f_globals:
            return kind
    if package != "pandas" and function != "isscalar" and not _core.is_users(caller.f_globals):
        return None  # so that a library converts it
    kind = _core.type_of(x)
    if kind is None or issubclass(kind, np.generic):
        return kind
    is_converted = package != "pandas" or function.startswith(_CONVERTERS)
    return kind if is_converted and issubclass(kind, np.ndarray) else None


@functools.lru_cache(1024)
def _tensor_tests(code: CodeType) -> frozenset[int]:
    """The offsets of its calls like `isinstance(x, torch.Tensor)`.

    Only these may take a stand-in for a tensor. PyTorch's native code asks in the same way, also
    for `isinstance(x, torch.FloatTensor)`, and would then read it as one.
    """
    offsets = set()
    steps = list(dis.get_instructions(code)) if "Tensor" in code.co_names else []
    for k, load in enumerate(steps):
        if (load.opname, load.argval) != ("LOAD_GLOBAL", "isinstance"):
            continue
        operands = list(itertools.takewhile(lambda step: "CALL" not in step.opname, steps[k + 1 :]))
        calls = list(
            itertools.takewhile(lambda step: "CALL" in step.opname, steps[k + 1 + len(operands) :])
        )[:2]
        names = {str(step.argval) for step in operands}
        variables = [step for step in operands if "FAST" in step.opname or "DEREF" in step.opname]
        if {name for name in names if name.endswith("Tensor")} == {"Tensor"} and len(
            variables
        ) <= 1:
            offsets |= {
                step.offset
                for step in calls
                if source_start(step) == source_start(load) and None not in source_start(load)
            }
    return frozenset(offsets)


def pandas_priority(x: Any, operator: FrameType) -> int:
    """High, so that a pandas operator gives way to the stand-in's.

    Its `+=` cannot, and a reflected comparison would take the names of the other operand.
    """
    caller = operator.f_back or operator
    compares = _instruction(caller) == "COMPARE_OP" and not _core.is_differentiating()
    if caller.f_code.co_name == "_inplace_method" or (compares and _core.has_labels(x)):
        return int(getattr(_core.type_of(x), "__pandas_priority__", 0))
    return 10_000


def _instruction(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _package(frame: FrameType | None) -> str:
    return "" if frame is None else str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_xarray_operator(frame: FrameType) -> bool:
    """Whether it computes `y + x` or the like for a DataArray or Variable y of the user's."""
    method = frame.f_back
    if method is None or _package(frame) != "xarray" or _package(method.f_back) == "xarray":
        return False
    if not frame.f_code.co_qualname.startswith(("DataArray.", "Variable.")):
        return False
    # A reflected comparison has its dimensions in another order.
    return method.f_code.co_name.strip("_") in _ARITHMETIC.values() or _core.is_differentiating()


def masked_operator(ufunc: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    """For `array / x` and the like, the method of a masked x that Python would have called.

    A stand-in gets a ufunc instead, which masks by other rules.
    """
    if len(args) != 2 or type(args[0]) is not np.ndarray or kwargs or not _core.has_labels(args[1]):
        return None
    caller = sys._getframe(1).f_back
    if caller is None or _instruction(caller) not in ("BINARY_OP", "COMPARE_OP"):
        return None
    is_masked = _core.type_of(args[1]) is np.ma.MaskedArray
    return _REFLECTED.get(ufunc.__name__) if is_masked else None
