"""What Dynamo traces in place of the native module. Importing this module registers it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import set_eval_frame

from lastbit import _adapters, _core, _functions, _random
from lastbit.torch._symbols import Notes, Symbol, leaves, notes_of

Function = Callable[..., Any]


def _new_notes(tree: Any) -> Notes:
    for x in leaves(tree):
        if isinstance(x, Tensor):
            return Notes(x.device)
    raise TypeError("fuse: torch.compile takes lastbit's calls only with a tensor as an argument")


def _step(home: str, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Inside a fused function it is noted, and on its own it runs."""
    notes = notes_of((args, kwargs))
    if notes is not None:
        return notes.add(home, name, args, kwargs)
    notes = _new_notes((args, kwargs))
    result = notes.add(home, name, args, kwargs)
    if isinstance(result, Symbol):
        return notes.run(name, (result,))[0]
    notes.run(name, ())
    return result


def _single(name: str) -> Function:
    def single(*args: Any, **kwargs: Any) -> Any:
        if name == "contiguous":
            return (*args, *kwargs.values())[0].contiguous()
        return _step("lastbit", name, args, kwargs)

    return single


def _draw(*args: Any, **kwargs: Any) -> Any:
    name, x, p, seed, *rest = args
    if seed is None:
        # A tensor, so that each run of the graph draws anew and its backward pass does not.
        seed = torch.randint(2**63 - 1, (), device=x.device)
        if isinstance(x, Symbol):
            x.notes.last_fresh_draw = len(x.notes.entries)
    return _step("random", name, (x, p, seed, *rest), {})


def _with_symbols(notes: Notes, x: Any) -> Any:
    if type(x) is tuple:
        return tuple([_with_symbols(notes, item) for item in x])
    return Symbol(notes, x) if isinstance(x, Tensor) else x


def _with_leaves(tree: Any, values: list[Any]) -> Any:
    """Takes them from the front of the list."""
    if isinstance(tree, dict):
        return {key: _with_leaves(item, values) for key, item in tree.items()}
    if isinstance(tree, (tuple, list)):
        items = [_with_leaves(item, values) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return values.pop(0)


def _call_fused(function: Function, name: str, args: Any, kwargs: Any, out: Any) -> Any:
    outer = notes_of((args, kwargs))
    notes = _new_notes((args, kwargs)) if outer is None else outer
    options = {key: _with_symbols(notes, x) for key, x in kwargs.items()}
    returned = function(*_with_symbols(notes, args), **options)
    results = leaves(returned)
    if out is not None:
        outs = leaves(out)
        if len(outs) != len(results):
            raise ValueError(f"{name}: out has {len(outs)} entries for {len(results)} results")
        places = [k for k, x in enumerate(outs) if x is not None]
        values = [notes.add("lastbit", "clone", (results[k],), {}) for k in places]
        for k, value in zip(places, values, strict=True):
            notes.add("core", "assign", (name, outs[k], value), {})
            results[k] = outs[k]
    if outer is None:
        results = [
            x.term if isinstance(x, Symbol) and isinstance(x.term, Tensor) else x for x in results
        ]
        computed = list(notes.run(name, [x for x in results if isinstance(x, Symbol)]))
        results = [computed.pop(0) if isinstance(x, Symbol) else x for x in results]
    return _with_leaves(returned, results)


def _core_step(name: str, count: Function | None = None) -> Function:
    """`count` gives the number of values, for a step that has several."""

    def step(*args: Any) -> Any:
        notes = notes_of(args)
        if notes is None:
            raise TypeError(f"{name}: under torch.compile this takes a tensor, not a number")
        result = notes.add("core", name, args, {})
        return result if count is None else [result.part(k) for k in range(count(args))]

    return step


def _dtype_of(x: Any) -> str:
    return "float64" if isinstance(x, float) else str(x.dtype).removeprefix("torch.")


def _require_seeds(name: str, since: Symbol) -> None:
    if since.notes.last_fresh_draw > since.term[1][1]:
        raise ValueError(f"{name}: f draws with no seed; pass seed=, or use value_and_grad")


def _forward(name: str, traced: Function) -> None:
    """Dynamo can substitute built-in and Python functions, but not nanobind's."""
    native = getattr(_core, name)

    def forward(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            try:
                return traced(*args, **kwargs)
            finally:
                _keep_whole()
        # After a graph break, Dynamo must not trace a function that runs on native stand-ins.
        previous = set_eval_frame(None)
        try:
            return native(*args, **kwargs)
        finally:
            set_eval_frame(previous)

    setattr(_core, name, forward)


def _keep_whole() -> None:
    """Dynamo never resumes inside a try block, so no graph break can leave half a tape."""


for _function in {getattr(_functions, _name) for _name in _functions.__all__}:
    torch.compiler.substitute_in_graph(_function, can_constant_fold_through=True)(
        _single(_function.__name__)
    )
torch.compiler.substitute_in_graph(_random.draw)(_draw)
torch.compiler.substitute_in_graph(_adapters.labelled)(lambda x: None)
_forward("call_fused", _call_fused)
_forward("single_sum", lambda *args: None)
_forward("dtype_of", _dtype_of)
_forward("require_seeds", _require_seeds)
for _name in ("sum", "stop_gradient", "derivative"):
    _forward(_name, _core_step(_name))
_forward("watch", _core_step("watch", lambda args: 2))
_forward("vjp", _core_step("vjp", lambda args: len(args[3])))
_forward("jvp", _core_step("jvp", lambda args: len(args[0])))
