"""The overloads of ATen's that have a formula in python/native/aten.cc."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from lastbit import _core, _functions
from lastbit.torch import _private

# PyTorch's arithmetic has lastbit's results already. But its square root on the CPU is not
# correctly rounded, and on a GPU it divides by a number as a product with the reciprocal.
_EXACT_FAMILIES = ("exact", "logic", "bitwise", "remainder", "linear")
_EXACT_BUT_ROUTED = ("nextafter", "sqrt", "div")

# By formula: the names of operators that are no operation of lastbit's.
_BACKWARD = {
    f"{name}_backward": [f"{name}_backward"] for name in ("gelu", "silu", "softplus", "elu")
}
_ROWS = {
    **{name: [name] for name in ("sum", "nansum", "mean", "prod", "var", "std", "logsumexp")},
    **{name: [name] for name in ("cumsum", "cumprod", "logcumsumexp", "rms_norm")},
    "embedding_backward": ["embedding_dense_backward"],
    "vector_norm": ["linalg_vector_norm"],
    **{name: [f"_{name}"] for name in ("softmax", "log_softmax")},
    **{name: [f"_{name}_data"] for name in ("softmax_backward", "log_softmax_backward")},
    **{name: [f"native_{name}"] for name in ("layer_norm", "layer_norm_backward")},
}
# These only call another overload, which has a route.
_FORWARDERS = """sum sum.out mean mean.dtype_out prod.out polygamma_ pow.Scalar pow.Scalar_out
    div.Scalar div_.Scalar div.Scalar_out xlogy.Scalar_Self xlogy.Scalar_Other xlogy_.Scalar_Other
    xlogy.OutScalar_Self xlogy.OutScalar_Other native_layer_norm.out
    native_layer_norm_backward.out embedding_dense_backward.out"""

# PyTorch refuses integers in these, or gives integers.
_FOR_FLOATS = "gelu silu softplus elu log_sigmoid hypot logaddexp nextafter gammainc gammaincc pow"
# PyTorch's derivative of these is lastbit's formula, or a backward operator that has a route, or
# made of such operators and plain arithmetic. So its own nodes serve, which are quicker.
_DERIVED_ALIKE = """exp log log1p sin cos sinh cosh lgamma digamma polygamma sqrt div nextafter
    scalar_power gelu softplus elu elu_backward sum nansum mean prod var std cumsum cumprod softmax
    log_softmax softmax_backward log_softmax_backward layer_norm layer_norm_backward vector_norm
    embedding_backward"""

_EXPLICIT = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


@dataclass(frozen=True)
class Route:
    overload: Any
    formula: str
    # It is made of other operators, and so has no derivative but theirs.
    is_composite: bool

    @functools.cached_property
    def parameters(self) -> list[Any]:
        return list(_private.schema_of(self.overload).arguments)

    @property
    def is_row_major(self) -> bool:
        """PyTorch's result, whatever the order of the arguments."""
        return self.formula in _ROWS or self.formula in ("log_sigmoid", "mvlgamma")

    @functools.cached_property
    def written(self) -> int:
        """The argument that takes the result, or -1."""
        aliases = [p.alias_info for p in self.parameters]
        return next((k for k, alias in enumerate(aliases) if alias and alias.is_write), -1)

    @property
    def has_own_derivative(self) -> bool:
        is_alike = self.formula in _DERIVED_ALIKE.split() or self.written > 0
        return self.is_composite or not is_alike

    @functools.cached_property
    def native(self) -> _core.Overload:
        takes_integers = self.formula.replace("scalar_power", "pow") not in _FOR_FLOATS.split()
        return _core.Overload(self.formula, self.is_row_major, takes_integers, self.written)

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """An argument for each parameter."""
        return *args, *(kwargs.get(p.name, p.default_value) for p in self.parameters[len(args) :])


def _has_kernel(overload: Any, *keys: str) -> bool:
    name = overload.name()
    return _private.is_dispatched(name) and any(_private.has_kernel(name, key) for key in keys)


def _overloads(names: Sequence[str]) -> Iterator[Any]:
    for name in (spelling for n in names for spelling in (n, f"{n}_", f"special_{n}")):
        packet = getattr(torch.ops.aten, name, None)
        for overload in (getattr(packet, own) for own in (packet.overloads() if packet else ())):
            label = overload.name().removeprefix("aten::")
            if label not in _FORWARDERS.split() and "_mode" not in label and "name" not in label:
                yield overload


def _formula_of(overload: Any, function: str) -> str:
    exponents = [p for p in _private.schema_of(overload).arguments if p.name == "exponent"]
    is_scalar = exponents and isinstance(exponents[0].type, torch.NumberType)
    return "scalar_power" if is_scalar else function


@functools.cache
def routes() -> dict[Any, Route]:
    """By overload."""
    spellings = {
        name: [name, *aliases]
        for name, (family, aliases) in _functions.OPERATIONS.items()
        if family not in _EXACT_FAMILIES or name in _EXACT_BUT_ROUTED
    }
    found = {}
    for function, names in (spellings | _BACKWARD | _ROWS).items():
        overloads = list(_overloads(names))
        own = [x for x in overloads if _has_kernel(x, *_EXPLICIT)]
        # Beside those, a composite overload is only another name for one of them.
        for x in own or [x for x in overloads if _has_kernel(x, "CompositeImplicitAutograd")]:
            found[x] = Route(x, _formula_of(x, function), not own)
    return found
