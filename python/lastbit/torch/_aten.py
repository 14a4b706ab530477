"""ATen's operators on stand-ins, as they appear in AOTAutograd's graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from lastbit import _functions as lb
from lastbit import _random, _spellings
from lastbit._adapters import _derived
from lastbit._spelled_shapes import TORCH as _SHAPES
from lastbit.torch import _private
from lastbit.torch._routes import routes

Function = Callable[..., Any]
aten = torch.ops.aten

# Besides the pointwise operators, these mean what PyTorch's functions of their names do.
_SPELLED = "sum mean amax amin max min any all argmax argmin count_nonzero var_mean std_mean"
_SPELLED += " rsub floor_divide leaky_relu isfinite"
_DIVISIONS = ("div", "floor_divide", "remainder", "fmod")

# PyTorch has formulas for these in operators that lastbit has.
_DECOMPOSED = """tanh_backward sigmoid_backward logit_backward threshold threshold_backward
    leaky_relu_backward hardtanh hardtanh_backward hardsigmoid hardsigmoid_backward hardswish
    hardswish_backward hardshrink softshrink mish mish_backward celu glu log_sigmoid_forward
    log_sigmoid_backward masked_fill heaviside isposinf isneginf deg2rad rad2deg logaddexp2
    mse_loss mse_loss_backward smooth_l1_loss smooth_l1_loss_backward huber_loss huber_loss_backward
    soft_margin_loss binary_cross_entropy_with_logits nll_loss_forward native_dropout_backward
    _safe_softmax linalg_vector_norm _fused_rms_norm _fused_rms_norm_backward native_group_norm
    native_group_norm_backward native_batch_norm_backward"""
# These keep the memory order of their argument, and PyTorch's kernels only the usual ones.
_BATCH_NORMS = """_native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training"""


def _sign(x: Any) -> Any:
    """PyTorch's is +0 at NaN and at −0."""
    return lb.where((x > 0) | (x < 0), lb.sign(x), False)


def _dropout(x: Any, p: float, train: bool | None, *, seed: Any, number: int) -> tuple[Any, Any]:
    if train is False or not 0 < p < 1:
        raise ValueError("dropout: there is nothing to draw")
    mask = _random.bernoulli_like(x, 1 - p, seed=seed, sequence=number, dtype="bool")
    return x * mask * (1 / (1 - p)), mask


def _slice(x: Any, axis: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return x[(slice(None),) * (axis % len(x.shape)) + (slice(start, end, step),)]


def _spread(gradient: Any, shape: Sequence[int], pick: Function, *args: Any) -> Any:
    """The gradient of an array of that shape, from that of pick(array, *args)."""
    whole = _derived.unread(0, gradient.dtype, shape)
    return _derived.pull_back("compile", lambda x: [pick(*x, *args)], [whole, gradient], [0], [0])[
        0
    ]


VIEWS: dict[Any, Function] = {
    aten.alias.default: lambda x: x,
    aten.detach.default: lambda x: x,
    aten.slice.Tensor: _slice,
    aten.view.default: _SHAPES["reshape"],
    aten._unsafe_view.default: _SHAPES["reshape"],
    aten.expand.default: _SHAPES["expand"],
    aten.unsqueeze.default: _SHAPES["unsqueeze"],
    aten.squeeze.dim: _SHAPES["squeeze"],
    aten.squeeze.dims: _SHAPES["squeeze"],
    aten.permute.default: _SHAPES["permute"],
    aten.transpose.int: _SHAPES["transpose"],
    aten.t.default: _SHAPES["t"],
    aten.select.int: _SHAPES["select"],
}
PARTS = (aten.slice.Tensor, aten.select.int)
PRODUCTS = (aten.mm.default, aten.addmm.default, aten.bmm.default, aten.convolution.default)
_OWN: dict[Any, Function] = VIEWS | {
    aten._to_copy.default: lambda x, dtype=None: lb.astype(x, dtype or x.dtype),
    torch.ops.prims.convert_element_type.default: lb.astype,
    aten.cat.default: _SHAPES["cat"],
    aten.slice_backward.default: lambda g, shape, *args: _spread(g, shape, _slice, *args),
    aten.select_backward.default: lambda g, shape, *args: _spread(
        g, shape, _SHAPES["select"], *args
    ),
    aten.sign.default: _sign,
    aten.sgn.default: _sign,
    aten.native_dropout.default: _dropout,
}


def record(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """By a name such as aten.add.Tensor. A TypeError or ValueError if lastbit has no steps."""
    space, operator, form = name.split(".")
    overload = getattr(getattr(getattr(torch.ops, space), operator), form)
    on_gpu = kwargs.pop("on_gpu")
    if overload in _OWN:
        return _OWN[overload](*args, **kwargs)
    if (route := routes().get(overload)) and (operator != "logit" or len(args) == 1):
        results = route.native.record(route.bind(args, kwargs), on_gpu)
        return results[0] if len(results) == 1 else tuple(results)
    if space != "aten" or not (
        torch.Tag.pointwise in overload.tags or operator in _SPELLED.split()
    ):
        raise TypeError(f"lastbit has no operation {name}")
    result = _spellings._call(operator, args, kwargs)
    is_whole = operator in _DIVISIONS and not result.dtype.is_floating_point
    if is_whole and not (isinstance(args[1], int) and args[1] != 0):
        raise ValueError(f"{operator}: to PyTorch, an integer divisor of 0 is an error")
    return result


_ROW_SUMS: Any = WeakTensorKeyDictionary()  # of the traced gradients of nll_loss


def _nll_loss_backward(
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total: Tensor,
) -> Tensor:
    """A selection, which joins the pass of log_softmax's gradient. PyTorch's formula scatters."""
    is_mean = reduction == 1
    factor = -(gradient / total if is_mean else gradient)
    if weight is not None:
        factor = factor * weight[torch.where(target == ignored, 0, target)]
    factor = torch.where(target == ignored, 0, factor)
    classes = torch.arange(x.shape[-1], device=x.device)
    selection = torch.where(classes == target.unsqueeze(-1), factor.unsqueeze(-1), 0).view(x.shape)
    _ROW_SUMS[selection] = factor.unsqueeze(-1)
    return selection


def _log_softmax_backward(gradient: Tensor, y: Tensor, axis: int, dtype: torch.dtype) -> Any:
    """Pointwise after nll_loss's gradient, whose rows have one term each."""
    if gradient not in _ROW_SUMS or axis not in (-1, y.dim() - 1):
        return NotImplemented
    wide = torch.promote_types(y.dtype, torch.float32)
    return (gradient.to(wide) - y.to(wide).exp() * _ROW_SUMS[gradient].to(wide)).to(dtype)


def _in_usual_orders(formula: Function) -> Function:
    def checked(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        is_channels_last = x.dim() == 4 and x.is_contiguous(memory_format=torch.channels_last)
        is_usual = x.is_contiguous() or is_channels_last
        return formula(x, *args, **kwargs) if is_usual else NotImplemented

    return checked


def decompositions() -> dict[Any, Function]:
    def formulas(names: str) -> Any:
        return _private.get_decompositions(
            [getattr(aten, x) for x in names.split() if hasattr(aten, x)]
        )

    return {
        **formulas(_DECOMPOSED),
        **{key: _in_usual_orders(formula) for key, formula in formulas(_BATCH_NORMS).items()},
        aten.nll_loss_backward.default: _nll_loss_backward,
        aten._log_softmax_backward_data.default: _log_softmax_backward,
    }
