"""torch.compile(backend="lastbit"): fuses the runs of operators in AOTAutograd's graphs.

Those graphs hold ATen's operators, write to no tensor, and have the backward pass spelled out.
"""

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
_LEAST_REUSED_BYTES = 1 << 16
# They say where a result lies, which its example shows too.
_PLACING = ("memory_format", "layout", "device", "pin_memory", "non_blocking")

Place = Callable[[Sequence[Tensor]], Tensor]


class Fused:
    """A run of operators, which is recorded once for each layout of its inputs."""

    __name__ = "fused"

    def __init__(self, tape: Tape, orders: Sequence[Sequence[int]]) -> None:
        self.tape, self.orders = tape, orders
        self.spent: list[int] = []  # those of its tensors that nothing reads afterwards
        self.plans: dict[Any, tuple[_core.Recording, list[Place | None]]] = {}

    def __call__(self, *inputs: Any) -> list[Tensor]:
        key = tuple([(x.shape, x.stride()) if isinstance(x, Tensor) else x for x in inputs])
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        if (plan := self.plans.get(key)) is not None:
            return plan[0].run(tensors, [place and place(tensors) for place in plan[1]])
        recording = self.tape.record(inputs)
        results, places, spent = [], [], list(self.spent)
        for own, order in zip(recording.run(tensors), self.orders, strict=True):
            results.append(y := _nodes.in_order(own, [k for k in order if own.shape[k] > 1]))
            places.append(_reused(y, tensors, spent) or (None if y is own else _laid_out_like(y)))
        if len(self.plans) >= _MOST_PLANS:
            self.plans.clear()
        self.plans[key] = recording, places
        return results


def _reused(y: Tensor, tensors: Sequence[Tensor], spent: list[int]) -> Place | None:
    """The memory of an input is in the cache, and has no pages to fault in."""
    for k in spent if y.nbytes >= _LEAST_REUSED_BYTES else ():
        if (tensors[k].dtype, tensors[k].shape, tensors[k].stride()) == (
            y.dtype,
            y.shape,
            y.stride(),
        ):
            spent.remove(k)
            return lambda tensors: tensors[k].data  # which is no view to autograd
    return None


def _laid_out_like(y: Tensor) -> Place:
    layout, dtype, device = (y.shape, y.stride()), y.dtype, y.device
    return lambda _: torch.empty_strided(*layout, dtype=dtype, device=device)


class _AtenRun(Run):
    def call(self, graph: Graph, entries: list[Any], terms: list[Any], likes: list[Any]) -> Node:
        # Also of the dimensions that have extent 1 in the example only.
        orders = [sorted(range(y.dim()), key=lambda k: -_hinted(y.stride(k))) for y in likes]
        tape, inputs = _nodes.close(self.name, entries, terms)
        return graph.call_function(Fused(tape, orders), tuple(inputs))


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


def _gives_new_tensors(node: Node) -> bool:
    return isinstance(node.target, Fused) or node.target in _aten.PRODUCTS


def _is_spent(x: Node, reader: Node) -> bool:
    """Whether it is all of some memory that the graph made, and reads there for the last time."""
    while x.target in _aten.VIEWS and x.target not in _aten.PARTS:
        x = x.all_input_nodes[0]
    if not _gives_new_tensors(x.all_input_nodes[0] if x.target is operator.getitem else x):
        return False
    views = [x]
    for view in views:
        for user in view.users:
            if user.target in _aten.VIEWS:
                views.append(user)
            elif not (_calls.is_number(user) or (user <= reader and _gives_new_tensors(user))):
                return False
    return sum(view in reader.all_input_nodes for view in views) == 1


def fuse(module: GraphModule, inputs: Sequence[Any]) -> Any:
    # From the end, so that replacing a node also updates the Runs that use it.
    for run in reversed(_divide(module.graph)):
        run.replace(module.graph)
    for node in module.graph.nodes:
        if isinstance(node.target, Fused):
            tensors = [x for x in node.args if is_tensor(x)]
            node.target.spent = [k for k, x in enumerate(tensors) if _is_spent(x, node)]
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
