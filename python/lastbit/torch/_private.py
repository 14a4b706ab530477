"""Every private name of PyTorch's that lastbit uses.

Each is looked up at its first use. If PyTorch has dropped it, its public route takes over, or an
ImportError says what is missing.
"""

import ctypes
import functools
import importlib
import operator
from collections.abc import Callable
from typing import Any

import torch

# From `torch`. After a colon come the attributes of a module that has to be imported.
PATHS = {
    # Tensors.
    "address": "Tensor._cdata",
    "base_of": "Tensor._base.__get__",
    "version_of": "Tensor._version.__get__",
    "increment_version": "_C._increment_version",
    "is_zero_tensor": "Tensor._is_zerotensor",
    "internal_overlap": "_debug_has_internal_overlap",
    "storage_address": "UntypedStorage._cdata.__get__",
    "tree_leaves": "utils._pytree:tree_leaves",
    # The dispatcher.
    "DispatchKey": "_C.DispatchKey",
    "DispatchKeySet": "_C.DispatchKeySet",
    "excluding_keys": "_C._ExcludeDispatchKeyGuard",
    "is_key_excluded": "_C._dispatch_tls_is_dispatch_key_excluded",
    "is_key_included": "_C._dispatch_tls_is_dispatch_key_included",
    "is_dispatched": "_C._dispatch_has_kernel",
    "has_kernel": "_C._dispatch_has_kernel_for_dispatch_key",
    "OpOverload": "_ops:OpOverload",
    "close_library": "library.Library._destroy",
    "below_autograd": "_C._AutoDispatchBelowAutograd",
    "is_forward_mode_enabled": "_C._is_fwd_grad_enabled",
    # Modes, subclasses and tracers.
    "count_modes": "_C._len_torch_dispatch_stack",
    "python_dispatch": "utils._python_dispatch:__dict__",
    "without_modes": "utils._python_dispatch:_disable_current_modes",
    "is_wrapper_subclass": "utils._python_dispatch:is_traceable_wrapper_subclass",
    "has_function_mode": "_C._is_torch_function_mode_enabled",
    "function_modes": "overrides:_get_current_function_mode_stack",
    "DeviceContext": "utils._device:DeviceContext",
    "is_torch_function_enabled": "_C._is_torch_function_enabled",
    "without_torch_function": "_C.DisableTorchFunction",
    "disabled_torch_function": "_C._disabled_torch_function_impl",
    "is_tracing": "_C._is_tracing",
    "is_functional_tensor": "_is_functional_tensor",
    "is_fake": "_subclasses.fake_tensor:is_fake",
    # torch.func.
    "is_transformed": "_C._are_functorch_transforms_active",
    "without_transforms": "_C._DisableFuncTorch",
    "TransformType": "_C._functorch.TransformType",
    "innermost_transform": "_C._functorch.peek_interpreter_stack",
    "current_interpreter": "_functorch.pyfunctorch:retrieve_current_functorch_interpreter",
    "Functionalization": "_subclasses.functional_tensor:FunctorchFunctionalizeAPI",
    "is_wrapped": "_C._functorch.is_functorch_wrapped_tensor",
    "unwrap": "_C._functorch.get_unwrapped",
    "unwrap_if_dead": "_C._functorch.unwrap_if_dead",
    "is_old_batch": "_C._functorch.is_legacy_batchedtensor",
    "add_batch_dim": "_add_batch_dim",
    "remove_batch_dim": "_remove_batch_dim",
    # torch.compile.
    "set_eval_frame": "_C._dynamo.eval_frame.set_eval_frame",
    "graph_break": "_dynamo:graph_break",
    "comptime": "_dynamo.comptime:comptime",
    "translator_of": "_dynamo.comptime:"
    "ComptimeContext._i_will_not_complain_if_bc_breaks_InstructionTranslator",
    "Unsupported": "_dynamo.exc:Unsupported",
    "numpy_wrappers": "_dynamo.utils:__name__",
    "detect_fake_mode": "_guards:detect_fake_mode",
    "compile_and_run": "_higher_order_ops.utils:_maybe_compile_and_run_fn",
    "aot_autograd": "_dynamo.backends.common:aot_autograd",
    "run_graph": "_dynamo.backends.debugging:boxed_nop",
    "get_decompositions": "_decomp:get_decompositions",
    "partition": "_functorch.partitioners:min_cut_rematerialization_partition",
    "aot_config": "_functorch.partitioners:config",
}

# They are slower.
PUBLIC: dict[str, Callable[..., Any]] = {
    "increment_version": torch.autograd.graph.increment_version,
    "is_tracing": torch.jit.is_tracing,  # type: ignore[attr-defined]
    "unwrap": functools.partial(torch.func.debug_unwrap, recurse=False),
}

# What python/native/pytorch.cc reads in the dicts of two modules. A missing one costs time only.
FORWARD_LEVEL, IS_IN_MODE = "_current_level", "_is_in_torch_dispatch_mode"
# TensorImpl::requires_grad and ::_fw_grad, for python/native/override.cc. The same holds for these.
SYMBOLS = (
    "_ZNK3c1010TensorImpl13requires_gradEv",
    "_ZNK3c1010TensorImpl8_fw_gradEmRKN2at10TensorBaseE",
)


def __getattr__(name: str) -> Any:
    if name not in PATHS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, attributes = PATHS[name].rpartition(":")
    try:
        home = importlib.import_module(f"torch.{module}") if module else torch
        found = operator.attrgetter(attributes)(home)
    except (ImportError, AttributeError) as error:
        if name not in PUBLIC:
            raise ImportError(
                f"lastbit needs torch.{PATHS[name].replace(':', '.')} for this, which PyTorch "
                f"{torch.__version__} lacks; upgrade lastbit, or use PyTorch 2.11 to 2.16"
            ) from error
        found = PUBLIC[name]
    globals()[name] = found
    return found


def is_in_forward_mode() -> bool:
    """True also if that cannot be told."""
    return bool(vars(torch.autograd.forward_ad).get(FORWARD_LEVEL, 0) >= 0)


def schema_of(overload: Any) -> Any:
    return overload._schema


def validate_sample(distribution: Any, value: Any) -> None:
    if distribution._validate_args:
        distribution._validate_sample(value)


def forget_kernels(overload: Any) -> None:
    """Tracers note under which key an operator has its kernel."""
    vars(overload).get("_dispatch_cache", {}).clear()


def libraries() -> tuple[int, ...]:
    """A dlopen handle that reaches all of PyTorch's, and the address of each of SYMBOLS or 0."""
    library = ctypes.CDLL(torch._C.__file__)
    functions = [getattr(library, name, None) for name in SYMBOLS]
    return library._handle, *(ctypes.cast(f or 0, ctypes.c_void_p).value or 0 for f in functions)
