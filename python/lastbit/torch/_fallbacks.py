"""Where the override's kernels hand a call: to PyTorch's kernel, or to lastbit's autograd."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from lastbit import _core, _functions
from lastbit.torch import _autograd, _operator, _private
from lastbit.torch._routes import Route, routes

# As python/native/override.cc knows the types of parameters, and as a schema spells them.
_TYPES = {
    "Tensor": ("T", "Tensor"),
    "List[int]": ("I", "int[]"),
    "List[bool]": ("B", "bool[]"),
    "int": ("i", "int"),
    "bool": ("b", "bool"),
    "float": ("f", "float"),
    "str": ("s", "str"),
    "ScalarType": ("d", "ScalarType"),
    "number": ("n", "Scalar"),
}
TRANSFORMS = "FuncTorchDynamicLayerFrontMode"
# What may lie between autograd and a device's kernel.
_UNUSUAL_KEYS = "ZeroTensor Negative Conjugate Functionalize FuncTorchDynamicLayerBackMode Python"
# PyTorch's nodes for these save the result alone, so a program may go on to change the argument.
_NEED_NO_ARGUMENT = ("tanh", "sigmoid", "tan", "exp2", "expm1", "rsqrt")


def _type_of(parameter: Any) -> tuple[str, str, bool]:
    kind = parameter.real_type
    is_optional = isinstance(kind, torch.OptionalType)
    code, name = _TYPES[str(kind.getElementType() if is_optional else kind)]
    return code, name + "?" * is_optional, is_optional


class Entry:
    """A route, and the kernels of PyTorch's that it replaces."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.originals: dict[str, Any] = {}  # by dispatch key
        types = [_type_of(p) for p in route.parameters]
        self.takes_scalar = any(code == "n" for code, *_ in types)
        is_single = route.written < 0 and {t[0] for t in types} == {"T"}
        self.single = getattr(_functions, route.formula, None) if is_single else None
        self.result_count = len(_private.schema_of(route.overload).returns)
        fallback = "" if self.takes_scalar else _define(self.result_count, *(t[1] for t in types))
        parameters = [
            (code, is_optional, p.name, p.default_value)
            for (code, _, is_optional), p in zip(types, route.parameters, strict=True)
        ]
        is_unary = self.single and len(types) == 1 and not route.is_row_major
        unary = (self.single, route.formula in _NEED_NO_ARGUMENT) if is_unary else ()
        self.number = _core.add_route(route.native, fallback, parameters, unary)

    def python_kernel(self, key: str) -> Callable[..., Any] | None:
        """None where a kernel of the stable interface serves."""
        bind = self.route.bind
        if key == TRANSFORMS:
            return self.transform
        if not self.takes_scalar:
            return None
        if key.startswith("Autograd"):
            return lambda keys, *args, **kwargs: self.differentiate(keys, bind(args, kwargs))
        return _core.python_kernel(
            self.number, lambda *given: self.call_original(None, bind(*given))
        )

    def call_original(self, keys: Any, args: Sequence[Any]) -> Any:
        """Autograd's kernel with these dispatch keys, or with None the device's."""
        tensors = [x for x in args if isinstance(x, Tensor)]
        key = "CUDA" if any(x.is_cuda for x in tensors) else "CPU"
        if keys is None:
            keys = _private.DispatchKeySet(getattr(_private.DispatchKey, key))
        else:
            key = "Autograd" + key
            if self.route.written >= 0:  # the operator that brought the call here writes nothing
                keys = keys.add(_private.DispatchKey.ADInplaceOrView)
        return self.call_at(key, keys, args)

    def call_at(self, key: str, keys: Any, args: Sequence[Any]) -> Any:
        given, options = [], {}
        for parameter, x in zip(self.route.parameters, args, strict=True):
            if type(x) in (bool, int, float, complex) and str(parameter.type) == "Tensor":
                x = _wrapped(x, args)
            if parameter.kwarg_only:
                options[parameter.name] = x
            else:
                given.append(x)
        return self.originals[key].call_boxed(keys, *given, **options)

    def transform(self, keys: Any, *args: Any, **kwargs: Any) -> Any:
        """Above torch.func's transforms, where lastbit's functions find them as a caller would."""
        bound, kinds = self.route.bind(args, kwargs), _private.TransformType
        tensors = [x for x in bound if isinstance(x, Tensor)]
        innermost = _private.innermost_transform()
        if innermost and innermost.key() in (kinds.Grad, kinds.Jvp) and _is_plain(tensors):
            with contextlib.suppress(TypeError, ValueError):
                return self.run_tracked(bound, tensors)
        return self.call_at(TRANSFORMS, keys, bound)

    def differentiate(self, keys: Any, args: Sequence[Any]) -> Any:
        tensors = [x for x in args if isinstance(x, Tensor)]
        is_ours = self.route.is_composite or any(map(_autograd.is_tracked, tensors))
        if (
            is_ours
            and self.route.written <= 0
            and not _autograd.is_transformed()
            and _is_plain(tensors)
        ):
            with contextlib.suppress(TypeError, ValueError):  # nothing was written
                return self.run_tracked(args, tensors)
        return self.call_original(keys, args)

    def run_tracked(self, args: Sequence[Any], tensors: list[Tensor]) -> Tensor:
        route, name = self.route, self.route.formula
        if name in _NEED_NO_ARGUMENT and route.written < 0:
            args = [args[0].clone()]

        def steps(*operands: Any) -> Any:
            result = route.native.record(operands, tensors[0].is_cuda)[0]
            if route.written < 0:
                return result
            _core.assign(name, operands[0], result)
            return None

        with _private.without_torch_function():
            if self.single and not _core.is_recording():
                results = [self.single(*args)]
            else:  # also inside a fused function, for tensors that it has captured
                recording, arrays = _core.record(steps, name, tuple(args), {})
                results = recording.run(arrays)
        _core.count_call(self.number)
        result: Tensor = results[0] if route.written < 0 else args[0]
        return result.contiguous() if route.is_row_major and route.written < 0 else result


def _is_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether nothing but autograd and torch.func needs to see the operator itself."""
    return not _operator.is_traced() and not any(
        _operator.has_no_data(x) or x.layout != torch.strided or not (x.is_cpu or x.is_cuda)
        for x in tensors
    )


def _wrapped(number: complex, args: Sequence[Any]) -> Tensor:
    """A number that PyTorch wrapped in a tensor reaches Python as a number again."""
    other = args[1] if args[0] is number else args[0]
    dtype = torch.result_type(other, number)
    wide = torch.complex128 if type(number) is complex else torch.float64
    x = torch.tensor(number, dtype=wide if type(number) in (float, complex) else None, device="cpu")
    return x if torch.result_type(other, x) == dtype else x.to(dtype)


def _hand_over(keys: Any, number: int, *args: Any) -> Any:
    """A negative number is the complement of one that comes from above autograd."""
    entry = table()[max(number, ~number)]
    try:
        return entry.differentiate(keys, args) if number < 0 else entry.call_original(None, args)
    except BaseException as error:  # the stable interface would swallow it
        _core.raise_later(error, str(error))
        return None if entry.result_count == 1 else (None,) * entry.result_count


@functools.cache
def _define(result_count: int, *types: str) -> str:
    """The name of an operator that takes a route's number and then arguments of these types."""
    name = f"hand_over_{_define.cache_info().currsize}"
    parameters = ", ".join(f"{kind} x{k}" for k, kind in enumerate(("int", *types)))
    _operator.LIBRARY.define(f"{name}({parameters}) -> ({', '.join(['Tensor'] * result_count)})")
    _operator.LIBRARY.impl(name, _hand_over, "CompositeImplicitAutograd", with_keyset=True)
    return f"lastbit::{name}"


@functools.cache
def table() -> list[Entry]:
    """By their numbers."""
    library = _operator.LIBRARY
    # The dispatcher itself answers whether it would go from autograd straight to a device's kernel.
    library.define("plain(Tensor x) -> bool")
    library.impl("plain", torch.library.fallthrough_kernel, "Autograd")
    for key in ("CPU", "CUDA", "CompositeExplicitAutograd", *_UNUSUAL_KEYS.split()):
        _core.Kernels("lastbit", key).add_answer("plain", key in ("CPU", "CUDA"))
    return [Entry(route) for route in routes().values()]
