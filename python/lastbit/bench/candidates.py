"""The calls that compete in a case: lastbit's, and each peer's on the same memory."""

import contextlib
import importlib
import operator
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import lastbit as lb

from . import gpu
from .arrays import LAYOUTS, Array, aligned, as_tensor, source
from .case import SMALL, Case
from .functions import LIBRARIES, Function, all_functions, is_installed
from .results import OURS
from .timing import Candidate
from .variates import variates

# How the peers say that they lack a function, a dtype, out= or negative strides.
_LACKS = (TypeError, ValueError, RuntimeError, AttributeError)
_JAX_NAMES = {"lgamma": "gammaln", "sigmoid": "expit", "mvlgamma": "multigammaln"}
_JAX_NAMES |= {"neg": "negative", "sub": "subtract", "mul": "multiply", "div": "divide"}


def operands(case: Case) -> tuple[list[Array], Array | None]:
    """The arguments, and `out`."""
    function = all_functions()[case.function]
    is_cast = function.family == "memory"
    boxes = (case.distribution == "tails" and function.regions) or [function.typical]
    boxes = [[case.span]] if case.span else boxes
    last = len(function.typical) - 1
    dtypes = [case.dtype] * last + [case.dtype if is_cast else case.other or case.dtype]
    sources = [
        source([box[k] for box in boxes], case.distribution, dtype, k)
        for k, dtype in enumerate(dtypes)
    ]
    shaped = LAYOUTS[case.layout](sources[last], case.size)
    arrays = [*(new(*shaped.shape) for new in sources[:last]), shaped]
    if case.distribution == "variates":
        arrays = variates(case.function, case.size, case.dtype, case.scalars)
    if case.output != "out=":
        return arrays, arrays[0] if case.output == "in place" else None
    out = aligned(shaped.shape, case.other if is_cast and case.other else case.dtype)
    out.view(np.uint8).fill(0)
    return arrays, out


def _with_scalars(case: Case, arguments: list[Any]) -> list[Any]:
    """The arguments as the case passes them: its parameters may be their first elements."""
    *parameters, last = arguments
    return [*(x.reshape(-1)[0].item() for x in parameters), last] if case.scalars else arguments


def candidates(case: Case, only: Container[str] | None = None) -> dict[str, Candidate]:
    """lastbit and those peers, or those among `only`, that can run the case."""
    function = all_functions()[case.function]
    arrays, out = operands(case)
    if case.interface == "jax":
        return _under_jit(function, arrays)
    if case.on_gpu:
        return _on_gpu(case, function, arrays, out)
    restore = partial(np.copyto, out, out.copy()) if out is arrays[0] and out is not None else None

    def bind(call: Callable[..., Any], library: str, with_out: bool, rows: slice) -> Candidate:
        wrap = as_tensor if library in ("torch", "autograd") else np.asarray
        arguments: list[Any] = [wrap(x[rows]) for x in arrays]
        if case.interface == "autograd":
            arguments = [x.requires_grad_() for x in arguments]
        options = {"out": wrap(out[rows])} if with_out and out is not None else {}
        bound = partial(call, *_with_scalars(case, arguments), *function.numbers, **options)
        return Candidate(bound, restore, once=restore is not None)

    ours = bind(function.ours(), case.interface, True, slice(None))
    _set_threads(case.threads)
    if case.scaling:
        names = {OURS: case.threads, "one thread": 1}
        return {k: replace(ours, prepare=partial(lb.set_num_threads, n)) for k, n in names.items()}

    peers = {}
    for (name, library, call), with_out in product(_peers(case, function), [True, False]):
        if name not in peers and (only is None or name in only):
            with contextlib.suppress(*_LACKS):
                bind(call, library, with_out, slice(2)).call()
                peers[name] = bind(call, library, with_out, slice(None))
    is_torch = case.interface != "numpy"
    own = {name: peer for name, peer in peers.items() if ("PyTorch" in name) == is_torch}
    return {OURS: ours} | (own if own and case.size < SMALL else peers)


def _set_threads(count: int) -> None:
    lb.set_num_threads(count)
    if is_installed("torch"):
        importlib.import_module("torch").set_num_threads(count)


def _peers(case: Case, function: Function) -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """Each one's name, library and function."""
    for library in filter(is_installed, function.peers):
        if case.interface in ("autograd", "torch-cuda") and library != "torch":
            continue
        if (function.name, library) == ("trigamma", "scipy") and case.span and case.span[0] < -1024:
            continue  # it takes |x| steps an element, and so up to days a call
        try:
            calls = {LIBRARIES[library]: function.peer(library)}
        except AttributeError:  # an older release
            continue
        is_transcendental = function.family in ("special", "distribution", "elementary", "other")
        if library == "torch" and case.dtype.endswith("16") and is_transcendental:
            calls["PyTorch via float32"] = partial(_through_float32, calls["PyTorch"])
        is_hooked = case.interface == "autograd" and case.size < SMALL
        for name, call in calls.items():
            yield name, library, _through_autograd_function(call) if is_hooked else call


def _through_float32(function: Callable[..., Any], x: Any, *rest: Any, out: Any = None) -> Any:
    """Often faster than PyTorch's 16-bit kernel, if it has one."""
    y = function(x.float(), *rest)
    return y.to(x.dtype) if out is None else out.copy_(y)


def _through_autograd_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Through the hook that any extension must use, whose cost is a small call's floor."""
    import torch

    def forward(context: Any, *args: Any) -> Any:
        context.save_for_backward(args[0])
        return function(*args)

    hook: Any = type("Hook", (torch.autograd.Function,), {"forward": staticmethod(forward)})
    apply: Callable[..., Any] = hook.apply
    return apply


def _on_gpu(
    case: Case, function: Function, arrays: Sequence[Array], out: Array | None
) -> dict[str, Candidate]:
    """The peers are the functions of the arrays' own library, and a time includes the GPU's."""
    arguments = [gpu.upload(x, case.interface) for x in arrays]
    target, restore, wait = None, None, gpu.wait(case.interface)
    if out is arrays[0]:
        target = arguments[0]
        restore = partial(operator.setitem, target, ..., gpu.upload(out, case.interface))
    elif out is not None:
        target = gpu.upload(out, case.interface)

    def bind(call: Callable[..., Any], with_out: bool) -> Candidate:
        options = {"out": target} if with_out and target is not None else {}
        bound = partial(call, *_with_scalars(case, arguments), *function.numbers, **options)
        candidate = Candidate(bound, restore, once=restore is not None, wait=wait)
        candidate.seconds(1)  # compiles
        return candidate

    found = {OURS: bind(function.ours(), True)}
    if case.interface == "cupy":
        function = gpu.for_cupy(function)
    for (name, _, call), with_out in product(_peers(case, function), [True, False]):
        if name not in found:
            with contextlib.suppress(*_LACKS):
                found[name] = bind(call, with_out)
    return found


def _under_jit(function: Function, arrays: Sequence[Array]) -> dict[str, Candidate]:
    import jax
    import jax.scipy.special

    def jitted(call: Callable[..., Any]) -> Candidate:
        compiled = jax.jit(lambda *xs: call(*xs, *function.numbers))
        candidate = Candidate(lambda: compiled(*arguments).block_until_ready())
        candidate.seconds(1)
        return candidate

    jax.config.update("jax_enable_x64", True)  # type: ignore[no-untyped-call]
    arguments = [jax.numpy.asarray(x) for x in arrays]
    name = _JAX_NAMES.get(function.name, function.name)
    homes = [home for home in (jax.scipy.special, jax.numpy, jax.lax) if hasattr(home, name)]
    found = {OURS: jitted(function.ours())}
    with contextlib.suppress(IndexError, *_LACKS):
        found["jax.jit"] = jitted(getattr(homes[0], name))
    return found
