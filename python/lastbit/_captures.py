"""What python/native/captures.cc asks of the code that a fused function can reach."""

import collections
import dis
import itertools
import re
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_TYPE_TESTS = frozenset(["isinstance", "type"])
# NumPy's are not among them: a stand-in passes `isinstance(x, np.ndarray)`.
_ARRAY_TYPES = frozenset(
    ["Tensor", "Parameter", "Array", "Series", "DataFrame", "DataArray", "Variable", "MaskedArray"]
)
# Paddle's functions check the type of every argument, and hand none of them over.
_PREDICATES = frozenset(["is_tensor", "isMaskedArray", "isMA", "paddle"])
# PyTorch's native code behind these takes no stand-in for a tensor.
_TAKE_TENSORS = frozenset(
    ["apply", "checkpoint", "checkpoint_sequential", "as_tensor", "FloatTensor"]
)
_TAKE_TENSORS |= {"vmap", "jacrev", "jacfwd", "functional_call"}
# These read an array's memory, or tell its type in C.
_TAKE_NDARRAYS = frozenset(["memoryview", "frombuffer", "from_buffer", "from_numpy", "shuffle"])
_PANDAS = frozenset(["pd", "pandas", "Series", "DataFrame"])
_WRITERS = frozenset(
    ["at", "copyto", "fill", "partition", "place", "put", "putmask", "shuffle", "sort"]
)


def inspect(subject: types.CodeType | type | dict[str, Any]) -> Any:
    """For a module's globals, whether they are the user's. For a class also whether it needs real
    tensors, and real arrays of NumPy's. For code, see `_facts`."""
    if isinstance(subject, types.CodeType):
        return _facts(subject)
    if isinstance(subject, type):
        is_autograds = any(base.__name__ == "_FunctionBase" for base in subject.__mro__)
        module = sys.modules.get(str(subject.__module__))
        is_own = not is_autograds and (module is None or is_users(vars(module)))
        return is_own, is_autograds, str(subject.__module__).startswith("numba.")
    return is_users(subject)


def is_users(namespace: dict[str, Any]) -> bool:
    """Installed packages know nothing of the user's arrays, unless they use lastbit themselves."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package == "lastbit" or package in sys.stdlib_module_names:
        return False
    if {"site-packages", "dist-packages"}.isdisjoint(Path(namespace.get("__file__") or "").parts):
        return True
    return any(map(_is_from_lastbit, list(namespace.values())))


def _is_from_lastbit(value: object) -> bool:
    kind = type(value)
    if kind is types.FunctionType or kind is types.BuiltinFunctionType:
        return str(value.__module__).startswith("lastbit")
    return value is sys.modules["lastbit"] or str(kind.__module__).startswith("lastbit")


def _constants(code: types.CodeType) -> Iterator[object]:
    """Its own, and those of the functions inside it."""
    for constant in code.co_consts:
        yield constant
        if isinstance(constant, types.CodeType):
            yield from _constants(constant)


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for each in code, *_constants(code):
        if isinstance(each, types.CodeType):
            yield from dis.get_instructions(each)


def _passes_out(constant: object) -> bool:
    """The keywords of a call are a constant tuple."""
    return isinstance(constant, tuple) and "out" in constant


def _passes_tensors(steps: list[dis.Instruction]) -> bool:
    """To `torch.func` or `torch.asarray`, or in a list, as in `torch.tensor([x.sum(), y])`."""
    for k, (module, member) in enumerate(itertools.pairwise(steps)):
        if module.argval != "torch" or member.argval not in ("func", "asarray", "tensor"):
            continue
        kinds = ""
        for step in steps[k + 2 :]:
            if "CALL" in step.opname and source_start(step) == source_start(module):
                break
            kinds += step.opname
        if member.argval != "tensor" or re.search("(FAST|DEREF).*(BUILD_LIST|GET_ITER)", kinds):
            return True
    return False


def source_start(step: dis.Instruction) -> tuple[int | None, int | None]:
    """A call starts where the name of its function does."""
    return (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)


def _facts(code: types.CodeType) -> tuple[Any, ...]:
    """The globals and the attributes that it names, and whether it seems to test for an array type,
    to write to an array, to do so through `.data`, which PyTorch's version counters miss, to use
    pandas, and to need real arrays of PyTorch, NumPy and JAX."""
    steps = list(_instructions(code))
    named = [step for step in steps if step.opcode in dis.hasname]
    global_names = {step.argval for step in named if step.opname.endswith(("GLOBAL", "NAME"))}
    attributes = {step.argval for step in named if step.opname.endswith(("ATTR", "METHOD"))}
    names = global_names | attributes | set(code.co_freevars)
    asks_for_types = bool(names & _PREDICATES or (names & _TYPE_TESTS and names & _ARRAY_TYPES))
    has_subscript_store = any(step.opname.startswith("STORE_S") for step in steps)
    has_writes = (
        has_subscript_store
        or not names.isdisjoint(_WRITERS)
        or any(map(_passes_out, _constants(code)))
        or any(name.endswith("_") and not name.startswith("_") for name in names)
        or any(step.opname == "BINARY_OP" and step.argrepr.endswith("=") for step in steps)
    )
    hides_writes = any(
        step.argval in ("data", "numpy")
        and (has_subscript_store or step.opname == "STORE_ATTR" or following.argval.endswith("_"))
        for step, following in itertools.pairwise([*named, *named[-1:]])
    )
    flags = (
        asks_for_types,
        has_writes,
        hides_writes,
        bool(names & _PANDAS),
        bool(names & _TAKE_TENSORS) or _passes_tensors(steps),
        bool(names & _TAKE_NDARRAYS) or ("type" in global_names and "ndarray" in names),
        "lax" in names or "at" in attributes,
    )
    return tuple(global_names), tuple(attributes), *flags


def replace_members(holder: object, replacement: Callable[[Any], Any]) -> None:
    """In the containers for which Python's C interface has no functions."""
    if isinstance(holder, collections.deque):
        for k, member in enumerate(list(holder)):
            if (other := replacement(member)) is not member:
                holder[k] = other
    elif isinstance(holder, set):
        members = list(map(replacement, holder))
        holder.clear()
        holder.update(members)
