"""Elementwise tensor math: under 1 ULP, the same bits on every device, and fast."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from lastbit import _functions, _reductions, _shapes, _thread_limits  # noqa: F401
from lastbit import special as special
from lastbit._after_import import import_after as _import_after
from lastbit._core import __version__ as __version__
from lastbit._core import get_num_threads, info, set_num_threads, target, targets
from lastbit._frozen import Frozen
from lastbit._functions import *  # noqa: F403
from lastbit._fuse import Fused, fuse, stop_gradient
from lastbit._gradients import derivative, grad, jvp, value_and_grad, vjp
from lastbit._random import bernoulli, bernoulli_, bernoulli_like, normal_like, uniform_like
from lastbit._reductions import *  # noqa: F403
from lastbit._shapes import *  # noqa: F403

__all__ = [
    "Frozen",
    "Fused",
    "bernoulli",
    "bernoulli_",
    "bernoulli_like",
    "derivative",
    "fuse",
    "get_num_threads",
    "grad",
    "info",
    "jvp",
    "normal_like",
    "set_num_threads",
    "stop_gradient",
    "target",
    "targets",
    "uniform_like",
    "value_and_grad",
    "vjp",
]
__all__ += _functions.__all__
__all__ += _reductions.__all__
__all__ += _shapes.__all__

_import_after("torch._dynamo", "lastbit.torch._dynamo")


def __getattr__(name: str) -> _ModuleType:
    if name != "torch":
        raise AttributeError(f"module 'lastbit' has no attribute {name!r}")
    return _importlib.import_module("lastbit.torch")
