"""PyTorch's own operators, computed by lastbit."""

import contextlib
import functools
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lastbit import _core, _functions

_EXACT_FAMILIES = ("exact", "logic", "bitwise", "remainder", "linear")  # which stay with PyTorch
_POLYGAMMAS = {0: "digamma", 1: "trigamma"}
_DEVICES = ("CPU", "CUDA")


@dataclass(frozen=True)
class Route:
    """An overload of ATen's, and the function that computes it."""

    overload: Any
    function: str
    # It is made of other operators, and so has no derivative but theirs.
    is_composite: bool


def _has_kernel(overload: Any, *keys: str) -> bool:
    name = overload.name()
    return torch._C._dispatch_has_kernel(name) and any(
        torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys
    )


def _overloads(names: Sequence[str]) -> Iterator[Any]:
    for name in (spelling for n in names for spelling in (n, f"{n}_", f"special_{n}")):
        packet = getattr(torch.ops.aten, name, None)
        if packet is not None:
            yield from (getattr(packet, overload) for overload in packet.overloads())


@functools.cache
def routes() -> list[Route]:
    spellings = {
        name: [name, *aliases]
        for name, (family, aliases) in _functions.OPERATIONS.items()
        if family not in _EXACT_FAMILIES or name == "nextafter"
    } | {"polygamma": ["polygamma"]}
    found = []
    for function, names in spellings.items():
        overloads = list(_overloads(names))
        explicit = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
        own = [x for x in overloads if _has_kernel(x, *_DEVICES, *explicit)]
        # Beside those, a composite overload is only another name for one of them.
        composite = [x for x in overloads if _has_kernel(x, "CompositeImplicitAutograd")]
        found += [Route(overload, function, not own) for overload in own or composite]
    return found


def _select(route: Route, args: Sequence[Any], options: dict[str, Any]) -> tuple[str, list[Any]]:
    """lastbit's function and its arguments. A TypeError if it has none."""
    name, operands = route.function, []
    parameters = route.overload._schema.arguments
    given = dict(zip((p.name for p in parameters), args, strict=False)) | options
    for parameter in parameters:
        if parameter.has_default_value():
            if given.get(parameter.name, parameter.default_value) != parameter.default_value:
                raise TypeError(f"{name} has no {parameter.name}")
        elif parameter.name == "n":
            name = _POLYGAMMAS.get(given["n"], "")
        elif not parameter.is_out:
            operands.append(given[parameter.name])
    return name, operands


def _gives_floats_alike(name: str, operands: Sequence[Any]) -> bool:
    if any(isinstance(x, Tensor) and x.is_floating_point() for x in operands):
        return True
    return name != "pow" or any(isinstance(x, float) for x in operands)


def _fits(out: Tensor, operands: Sequence[Any]) -> bool:
    """PyTorch resizes an empty out, and never broadcasts to one."""
    shapes = [x.shape for x in operands if isinstance(x, Tensor)]
    try:
        shape = torch.broadcast_shapes(*shapes) if len(shapes) > 1 else shapes[0]
    except RuntimeError:
        return False
    if out.numel() == 0:
        out.resize_(shape)
    return bool(out.shape == shape)


def _unrecorded(name: str) -> Callable[..., Any]:
    """For an operator that a fused function applies to captured tensors alone: it runs at once."""

    def function(*operands: Any, out: Any = None) -> Any:
        recording, arrays = _core.record(getattr(_functions, name), name, operands, {})
        return recording.run(arrays, [out])[0]

    return function


def _kernel(route: Route, key: str, calls: Counter[str]) -> Callable[..., Any]:
    original = torch.library.get_kernel(route.overload, key)
    label, parameters = route.overload.name(), route.overload._schema.arguments
    is_in_place = label.partition(".")[0].endswith("_")
    is_simple = not any(p.has_default_value() or p.name == "n" for p in parameters)
    tracks = key.startswith("Autograd")

    def bare(x: Any) -> Any:
        """Below autograd, PyTorch keeps the gradients and versions itself."""
        return x.data if isinstance(x, Tensor) and not tracks else x

    def compute(args: Sequence[Any], options: dict[str, Any]) -> Any:
        name, operands = (route.function, args) if is_simple else _select(route, args, options)
        out = args[0] if is_in_place else options.get("out")
        if not name or not _gives_floats_alike(name, operands):
            return None
        if tracks and torch._C._are_functorch_transforms_active():
            return None
        function = _unrecorded(name) if _core.is_recording() else getattr(_functions, name)
        if out is None:
            return function(*map(bare, operands))
        if not is_in_place and not _fits(out, operands):
            return None
        function(*map(bare, operands), out=bare(out))
        return out

    def kernel(keys: Any, *args: Any, **options: Any) -> Any:
        try:
            result = compute(args, options)
        except (TypeError, ValueError):  # nothing was written: PyTorch has an answer or an error
            result = None
        if result is not None:
            calls[label] += 1
            return result
        return original.call_boxed(keys, *_as_tensors(parameters, args), **options)

    return kernel


def _as_tensors(parameters: Sequence[Any], args: Sequence[Any]) -> Iterator[Any]:
    """A number that PyTorch wrapped in a tensor reaches Python as a number again."""
    for parameter, x in zip(parameters, args, strict=False):
        if isinstance(parameter.type, torch.TensorType) and not isinstance(x, Tensor):
            other = next(y for y in args if isinstance(y, Tensor))
            x = torch.tensor(x, dtype=torch.result_type(other, x), device=other.device)
        yield x


class _Kernels:
    """Registered while any thread is inside `override`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.calls: Counter[str] = Counter()

    def acquire(self) -> Counter[str]:
        with self.lock:
            if self.users == 0:
                self.calls = Counter()
                self.library = self.register()
            self.users += 1
            return self.calls

    def release(self) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.library._destroy()

    def register(self) -> torch.library.Library:
        devices = _DEVICES if torch.backends.cuda.is_built() else _DEVICES[:1]
        kernels = [
            (route.overload, layer + device, _kernel(route, layer + device, self.calls))
            for route in routes()
            for layer in (("", "Autograd") if route.is_composite else ("",))
            for device in devices
        ]
        library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for overload, key, kernel in kernels:
                library.impl(overload, kernel, key, with_keyset=True, allow_override=True)
        return library


_KERNELS = _Kernels()


@contextlib.contextmanager
def override() -> Iterator[Counter[str]]:
    """Routes PyTorch's transcendental operators and nextafter to lastbit, in every thread.

    What lastbit lacks, such as complex numbers or gelu's tanh form, stays with PyTorch. Yields how
    often lastbit has computed each overload since the outermost `override` began.
    """
    calls = _KERNELS.acquire()
    try:
        yield calls
    finally:
        _KERNELS.release()
