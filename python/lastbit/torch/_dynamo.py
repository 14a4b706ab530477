"""What Dynamo traces in place of the native module. Importing this module registers it.

A fused function is traced as it is, on tensors, between two markers. `_fusion` does the rest.
"""

import contextlib
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lastbit import _adapters, _core, _functions, _random
from lastbit.torch import _fusion, _nodes, _private, _subclasses
from lastbit.torch._private import comptime, graph_break, set_eval_frame

Function = Callable[..., Any]

_NATIVE_CALL = _core.call_fused
_MOST_LEVELS = 16  # a tensor that lies deeper counts as captured
_OPERANDS = (Tensor, bool, int, float, str, torch.dtype, torch.SymInt, torch.SymFloat)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _fields_of(kind: type) -> tuple[str, ...]:
    """Those of a dataclass."""
    return tuple(getattr(kind, "__dataclass_fields__", ()))


def _leaves(tree: Any, levels: int = _MOST_LEVELS) -> list[Any]:
    if tree is None or isinstance(tree, _OPERANDS) or levels == 0:
        return [tree]
    if isinstance(tree, dict):
        items = list(tree.values())
    elif isinstance(tree, (tuple, list)):
        items = list(tree)
    elif not isinstance(tree, types.FunctionType) and (names := _fields_of(type(tree))):
        items = [getattr(tree, name, None) for name in names]
    else:
        return [tree]
    return [leaf for item in items for leaf in _leaves(item, levels - 1)]


def _require_tensors(operands: Sequence[Any]) -> None:
    if not any(isinstance(x, Tensor) for x in operands):
        graph_break("lastbit: this call needs a tensor as an argument")
    for x in operands:
        if x is not None and not isinstance(x, _OPERANDS):
            graph_break("lastbit: an argument is neither a tensor nor a number")
        if _subclasses.is_thin(x):
            graph_break("lastbit: an argument is of a subclass of Tensor")


def _step(home: str, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    _require_tensors([*args, *kwargs.values()])
    result = _nodes.step(home, name, tuple(args), kwargs)
    if result is not None:
        return result
    if name.endswith("_"):
        return args[0] if args else kwargs["x"]
    return kwargs["out"] if "out" in kwargs else args[1]


def _single(name: str) -> Function:
    def single(*args: Any, **kwargs: Any) -> Any:
        if name == "contiguous":
            _require_tensors([*args, *kwargs.values()])
            return (*args, *kwargs.values())[0].contiguous()
        return _step("lastbit", name, args, kwargs)

    return single


def _draw(*args: Any, **kwargs: Any) -> Any:
    _require_tensors(args[1:2])
    return _step("random", args[0], args[1:], {})


def _reduce(name: str, x: Any, axes: Any, keepdims: bool, dtype: Any, correction: float) -> Any:
    _require_tensors([x, dtype])
    return _nodes.step("core", "reduce", (name, x, axes, keepdims, dtype, correction), {})


def _call_fused(
    function: Function, name: str, args: Any, kwargs: Any, out: Any, strict: bool = False
) -> Any:
    leaves = _leaves((args, kwargs))
    if any(isinstance(x, np.ndarray) or _subclasses.is_thin(x) for x in leaves):
        graph_break("lastbit: an argument is NumPy's, or of a subclass of Tensor")
    _nodes.enter(name, strict, [x for x in leaves if isinstance(x, Tensor)])
    try:
        returned = function(*args, **kwargs)
        if out is not None:
            returned = _write_results(name, returned, out)
    except Exception:
        graph_break("lastbit: the function raises an exception on tensors")
        raise
    _nodes.leave()
    comptime(_fuse_later)
    return returned


def _fuse_later(context: Any) -> None:
    """When the graph is complete, it is known which values are used after the call."""
    if (objection := _fusion.objection(context.graph())) is not None:
        context.graph_break(objection)
    output = _private.translator_of(context).output
    if _fusion.fuse not in output.register_finalizer_fns:
        output.add_graph_finalizer(_fusion.fuse)


def _write_results(name: str, returned: Any, out: Any) -> Any:
    """Every value is taken before any output is written."""
    results, outs = _leaves(returned), _leaves(out)
    if len(outs) != len(results):
        raise ValueError(f"{name}: out has {len(outs)} entries for {len(results)} results")
    places = [k for k, x in enumerate(outs) if x is not None]
    values = [_step("lastbit", "clone", (results[k],), {}) for k in places]
    for k, value in zip(places, values, strict=True):
        _step("core", "assign", (name, outs[k], value), {})
        results[k] = outs[k]
    return _with_leaves(returned, results)


def _with_leaves(tree: Any, values: list[Any]) -> Any:
    """Takes them from the front of the list."""
    if type(tree) is dict:
        return {key: _with_leaves(item, values) for key, item in tree.items()}
    if isinstance(tree, (tuple, list)):
        items = [_with_leaves(item, values) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    if tree is not None and not isinstance(tree, _OPERANDS):
        graph_break("lastbit: out= takes results in tuples, lists and plain dicts only")
    return values.pop(0)


def _gradient(name: str, args: tuple[Any, ...], likes: Sequence[Any]) -> list[Tensor]:
    for x in likes:
        _require_tensors([x])
    _require_tensors(_leaves(args))
    return list(_nodes.gradient(name, args, tuple(likes)))


def _dtype_of(x: Any) -> str:
    return "float64" if isinstance(x, float) else str(x.dtype).removeprefix("torch.")


def _record_draw(
    name: str, seed: Any, sequence: int, offset: int, dtype: Any, strides: Any, x: Any, p: Any
) -> Any:
    return _draw(name, x, p, seed, sequence, offset, dtype)


def _call_eagerly(*call: Any) -> Any:
    """Non-strict export runs it so. A Recording would fix the sizes, so there Dynamo traces it."""
    if torch.compiler.is_exporting() and not _core.is_recording() and _has_variable_sizes():
        with contextlib.suppress(_private.Unsupported):
            return _private.compile_and_run(_call_fused, *call)  # as torch.cond does
    return _NATIVE_CALL(*call)


def _has_variable_sizes() -> bool:
    mode = _private.detect_fake_mode()
    return mode is not None and mode.shape_env is not None and bool(mode.shape_env.var_to_range)


def _forward(name: str, traced: Function, native: Function | None = None) -> None:
    """Dynamo can substitute built-in and Python functions, but not nanobind's."""
    eager = native or getattr(_core, name)

    def forward(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            try:
                return traced(*args, **kwargs)
            finally:
                _keep_whole()
        # After a graph break, Dynamo must not trace a function that runs on native stand-ins.
        previous = set_eval_frame(None)
        try:
            return eager(*args, **kwargs)
        finally:
            set_eval_frame(previous)

    setattr(_core, name, forward)


def _keep_whole() -> None:
    """Dynamo never resumes inside a try block, so a graph break makes the whole call eager."""


for _function in (_nodes.enter, _nodes.leave, _nodes.step, _nodes.gradient):
    torch.compiler.allow_in_graph(_function)
for _function in {getattr(_functions, _name) for _name in _functions.__all__}:
    torch.compiler.substitute_in_graph(_function, can_constant_fold_through=True)(
        _single(_function.__name__)
    )
torch.compiler.substitute_in_graph(_random.draw)(_draw)
torch.compiler.substitute_in_graph(_adapters.labelled)(lambda x: None)
torch.compiler.substitute_in_graph(_random._record)(_record_draw)
_forward("call_fused", _call_fused, _call_eagerly)
_forward("single_reduction", lambda *args: None)
_forward("reduce", _reduce)
_forward("stop_gradient", lambda x: _step("core", "stop_gradient", (x,), {}))
_forward("dtype_of", _dtype_of)
_forward("require_seeds", lambda *args: None)  # `_fusion` sees to it
_forward("watch", lambda *args: _gradient("watch", args, [args[1], args[1]]))
_forward("vjp", lambda *args: _gradient("vjp", args, args[3]))
_forward("jvp", lambda *args: _gradient("jvp", args, args[0]))
_forward("derivative", lambda *args: _gradient("derivative", args, args[:1])[0])
