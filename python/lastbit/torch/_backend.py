"""torch.compile(backend="lastbit"): fuses the runs of operators in AOTAutograd's graphs.

Those graphs hold ATen's operators, write to no tensor, and have the backward pass spelled out.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from lastbit import _adapters, _core
from lastbit.torch import _aten, _calls, _nodes, _operator, _private, _seeds
from lastbit.torch._calls import Call, example, is_tensor
from lastbit.torch._fusion import Run
from lastbit.torch._tape import Tape

_MOST_STEPS = 200  # each is at most a few of the 2,000 operations of a Recording
_MOST_PLANS = 64
# They say where a result lies, which its example shows too.
_PLACING = ("memory_format", "layout", "device", "pin_memory", "non_blocking")


class _Plan:
    """A Tape on inputs of some shapes and strides."""

    def __init__(self, recording: _core.Recording) -> None:
        self.recording = recording
        # What makes each result that lastbit would lay out otherwise than the graph expects.
        self.makers: list[Callable[[], Tensor] | None] | None = None

    def run(self, tensors: Sequence[Tensor], orders: Sequence[Sequence[int]]) -> list[Tensor]:
        if self.makers is not None:
            return self.recording.run(tensors, [make and make() for make in self.makers])
        results = self.recording.run(tensors)
        ordered = [
            _nodes.in_order(y, [k for k in order if y.shape[k] > 1])
            for y, order in zip(results, orders, strict=True)
        ]
        self.makers = [
            None
            if y is own
            else functools.partial(
                torch.empty_strided, y.shape, y.stride(), dtype=y.dtype, device=y.device
            )
            for y, own in zip(ordered, results, strict=True)
        ]
        return ordered


def _function_for(tape: Tape, orders: Sequence[Sequence[int]]) -> Callable[..., list[Tensor]]:
    plans: dict[Any, _Plan] = {}

    def fused(*inputs: Any) -> list[Tensor]:
        key = tuple([(x.shape, x.stride()) if isinstance(x, Tensor) else x for x in inputs])
        if (plan := plans.get(key)) is None:
            if len(plans) >= _MOST_PLANS:
                plans.clear()
            plan = plans[key] = _Plan(tape.record(inputs))
        return plan.run([x for x in inputs if isinstance(x, Tensor)], orders)

    return fused


class _AtenRun(Run):
    def call(self, graph: Graph, entries: list[Any], terms: list[Any], likes: list[Any]) -> Node:
        # Also of the dimensions that have extent 1 in the example only.
        orders = [sorted(range(y.dim()), key=lambda k: -_hinted(y.stride(k))) for y in likes]
        tape, inputs = _nodes.close(self.name, entries, terms)
        return graph.call_function(_function_for(tape, orders), tuple(inputs))


def _hinted(x: Any) -> Any:
    """As in the call that was traced, and without tying the graph to that."""
    if isinstance(x, Tensor):
        return _adapters.Placeholder(x.dtype, tuple(map(_hinted, x.shape)))
    if isinstance(x, torch.SymInt) and x.node.hint is None:
        raise ValueError("a size depends on values")
    return _operator.example(x)


def _read(node: Node, **more: Node) -> Call | None:
    """None unless the node, recorded alone, gives the dtypes and shapes that PyTorch does."""
    if not isinstance(node.target, _private.OpOverload) or node.is_impure() != bool(more):
        return None
    values = _calls.tensors_in(node)
    tensors = [example(x) for x in node.all_input_nodes if is_tensor(x)]
    if not values or not tensors or not _calls.can_join(tensors + values) or values[0].is_meta:
        return None
    options = {key: x for key, x in node.kwargs.items() if key not in _PLACING} | more
    try:
        entry = _nodes.entry(
            "aten", str(node.target), node.args, options | {"on_gpu": values[0].is_cuda}
        )
        tape, inputs = _nodes.close("compile", [entry], [("entry", 0)])
        found = tape.record([_hinted(example(x)) for x in inputs]).result_types
        wanted = [(_adapters.dtype_name(y.dtype), tuple(map(_hinted, y.shape))) for y in values]
    except (TypeError, ValueError):
        return None
    return Call(entry, is_view=node.target in _aten.VIEWS) if found == wanted else None


def _seed_before(node: Node) -> Node:
    device = _calls.tensors_in(node)[0].device
    with node.graph.inserting_before(node):
        seed = node.graph.call_function(_seeds.on_device, (device,))
    with example(node)[0].fake_mode:
        seed.meta["val"] = torch.empty((), dtype=torch.int64, device=device)
    return seed


def _divide(graph: Graph) -> list[Run]:
    runs: list[Run] = [_AtenRun("compile")]
    for node in list(graph.nodes):
        run, used = runs[-1], node.all_input_nodes
        if node.target is operator.getitem and any(node in earlier.calls for earlier in runs):
            continue
        is_needed = any(x in run.terms for x in used)
        if node.target is torch.ops.aten.native_dropout.default:
            used = [*used, seed := _seed_before(node)]
            if (call := _read(node, seed=seed)) is None:
                graph.erase_node(seed)
        else:  # a view of what lies in memory is PyTorch's
            call = _read(node) if is_needed or node.target not in _aten.VIEWS else None
        if call is None:
            if is_needed or node.is_impure():
                runs.append(_AtenRun("compile"))
            continue
        tensors = [x for x in used if is_tensor(x)]
        if len(run.entries) == _MOST_STEPS or not run.takes(node, call, tensors):
            runs.append(run := _AtenRun("compile"))
        run.add(node, call, tensors)
        for item in list(node.users) if run.gives_tuple(node) else ():
            next(reversed(run.calls)).append(item)
            run.add_item(item)
    return [run for run in runs if run.calls]


def fuse(module: GraphModule, inputs: Sequence[Any]) -> Any:
    # From the end, so that replacing a node also updates the Runs that use it.
    for run in reversed(_divide(module.graph)):
        run.replace(module.graph)
    module.graph.lint()
    module.recompile()
    return _private.run_graph(module, inputs)


def backend(module: GraphModule, inputs: Sequence[Any], **options: Any) -> Any:
    """For `torch.compile(model, backend="lastbit")`: fuses pointwise operators and reductions.

    All else is left to PyTorch's own kernels.
    """
    compiler = _private.aot_autograd(
        fw_compiler=fuse,
        partition_fn=_private.partition,
        decompositions=_aten.decompositions(),
    )
    return compiler(module, inputs, **options)
