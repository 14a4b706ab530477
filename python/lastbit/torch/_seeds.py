"""Fresh seeds from PyTorch's generators, the same ones in eager mode and in a graph.

In a graph the seed is the operator lastbit::seed. Inductor would draw its own numbers for ATen's.
"""

import hashlib
import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode
from torch.utils.checkpoint import CheckpointPolicy

from lastbit.torch import _autograd, _operator, _private

_operator.LIBRARY.define(
    "seed(Tensor like) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.nondeterministic_seeded],
)
SEED = torch.ops.lastbit.seed.default
_generator_lock = threading.Lock()


def must_be_tensor(tensors: Sequence[Tensor]) -> bool:
    """Where a number would be frozen into a graph or a batch, or differ by rank."""
    is_unusual = any(map(_operator.has_no_data, tensors))
    return is_unusual or _operator.is_traced() or _autograd.is_transformed()


def on_device(device: torch.device) -> Tensor:
    # Each has an argument of its own, so that no compiler takes two seeds for one.
    seed: Tensor = SEED(torch.empty((), device=device))
    return seed


def tensor(tensors: Sequence[Tensor]) -> Tensor:
    """A fresh seed for a draw among these tensors."""
    seed = on_device(tensors[0].device)
    if sharded := [x for x in tensors if _autograd.is_sharded(x)]:
        from lastbit.torch import _shards

        return _shards.shared(seed, sharded[0])
    return seed


def on_gpu(device: torch.device) -> int | Tensor:
    if torch.cuda.is_current_stream_capturing():
        return torch.empty((), dtype=torch.int64, device=device).random_()  # anew at each replay
    # Its state is a seed and a counter on the host, so this launches nothing.
    generator = torch.cuda.default_generators[device.index]
    with _generator_lock:
        state = generator.initial_seed(), generator.get_offset()
        generator.set_offset(state[1] + 4)
    return int.from_bytes(hashlib.blake2b(repr(state).encode(), digest_size=8).digest()) >> 1


def _empty(like: Tensor) -> Tensor:
    return like.new_empty(like.shape, dtype=torch.int64)


def _draw(like: Tensor) -> Tensor:
    if like.is_cuda and like.dim() == 0:
        seed = on_gpu(like.device)
        return seed if isinstance(seed, Tensor) else _empty(like).fill_(seed)
    return _empty(like).random_()  # as PyTorch::seed_on_cpu in python/native/pytorch.cc


def _under_vmap(like: Tensor) -> Any:
    """One of PyTorch's own draws is batched, or refused, as vmap's `randomness` says."""
    like = torch.randint(1, like.shape, device=like.device)
    with _private.excluding_keys(_private.DispatchKeySet(_VMAP_MODE)):
        return SEED(like)


def _trace(mode: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """To save memory, a backward pass may run an operator again, and this one would draw anew.

    So the seed is saved. With no budget nothing is, and PyTorch must restore the generator.
    """
    seed = mode.__torch_dispatch__(function, types, args, kwargs)
    can_save = _private.aot_config.activation_memory_budget > 0
    policy = CheckpointPolicy.MUST_SAVE if can_save else CheckpointPolicy.MUST_RECOMPUTE
    for node in mode.tracer.graph.find_nodes(op="call_function", target=SEED)[-1:]:
        node.meta["recompute"] = policy
    return seed


_VMAP_MODE = _private.DispatchKey.FuncTorchVmapMode
_operator.LIBRARY.impl("seed", _draw, "CPU")
_operator.LIBRARY.impl("seed", _draw, "CUDA")
_operator.LIBRARY.impl("seed", _under_vmap, _VMAP_MODE.name)
torch.library.register_fake(SEED, _empty, lib=_operator.LIBRARY)
torch.library.register_vmap(
    SEED, lambda _, axes, like: (SEED(like), axes[0]), lib=_operator.LIBRARY
)
torch.library.register_torch_dispatch(SEED, ProxyTorchDispatchMode, _trace, lib=_operator.LIBRARY)
