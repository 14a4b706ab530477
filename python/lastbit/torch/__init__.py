"""PyTorch. Tensors need nothing from here: see docs/pytorch.md."""

import torch

if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 11):
    raise ImportError(f"lastbit needs PyTorch 2.11 or later, and this is {torch.__version__}")

from lastbit import _core
from lastbit.torch import _autograd, _private, _seeds  # noqa: F401  (they complete the operators)
from lastbit.torch._backend import backend
from lastbit.torch._override import override

__all__ = ["backend", "override"]

_core.load_pytorch(*_private.libraries())
