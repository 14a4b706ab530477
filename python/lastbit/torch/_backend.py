"""torch.compile(backend="lastbit"): fuses the runs of operators in AOTAutograd's graphs.

Those graphs hold ATen's operators, write to no tensor, and have the backward pass spelled out.
"""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from lastbit import _adapters
from lastbit.torch import _aten, _calls, _nodes, _private, _rewrites, _seeds
from lastbit.torch._calls import Call, example, is_tensor
from lastbit.torch._fusion import Run
from lastbit.torch._plans import Fused, hinted, prepare

_MOST_STEPS = 200  # each is at most a few of the 2,000 operations of a Recording
# They say where a result lies, which its example shows too.
_PLACING = ("memory_format", "layout", "device", "pin_memory", "non_blocking")


class _AtenRun(Run):
    def call(self, graph: Graph, entries: list[Any], terms: list[Any], likes: list[Any]) -> Node:
        # Also of the dimensions that have extent 1 in the example only.
        orders = [sorted(range(y.dim()), key=lambda k: -hinted(y.stride(k))) for y in likes]
        tape, inputs = _nodes.close(self.name, entries, terms)
        return graph.call_function(Fused(tape, orders), tuple(inputs))


def _unwrapped(x: Any) -> Any:
    """AOTAutograd puts the numbers of a `where` in tensors, which would each take a launch."""
    is_wrapped = isinstance(x, Node) and x.target is torch.ops.aten.scalar_tensor.default
    return x.args[0] if is_wrapped and type(x.args[0]) in (int, float) else x


def _read(node: Node, **more: Any) -> Call | None:
    """None unless the node, recorded alone, gives the dtypes and shapes that PyTorch does."""
    if not isinstance(node.target, _private.OpOverload) or node.is_impure() != bool(more):
        return None
    values = _calls.tensors_in(node)
    tensors = [example(x) for x in node.all_input_nodes if is_tensor(x)]
    if not values or not tensors or not _calls.can_join(tensors + values) or values[0].is_meta:
        return None
    args: Any = node.args
    if node.target is torch.ops.aten.where.self and all(
        example(x).dtype == values[0].dtype for x in args[1:]
    ):
        args = tuple(map(_unwrapped, args))
    options = {key: x for key, x in node.kwargs.items() if key not in _PLACING} | more
    try:
        entry = _nodes.entry(
            "aten", str(node.target), args, options | {"on_gpu": values[0].is_cuda}
        )
        tape, inputs = _nodes.close("compile", [entry], [("entry", 0)])
        found = tape.record([hinted(example(x)) for x in inputs]).result_types
        wanted = [(_adapters.dtype_name(y.dtype), tuple(map(hinted, y.shape))) for y in values]
    except (TypeError, ValueError):
        return None
    return Call(entry, is_view=node.target in _aten.VIEWS) if found == wanted else None


class _Division:
    """The Runs of a graph. Each will be computed at the place of its last node."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.runs: list[Run] = [_AtenRun("compile")]
        self.seeds: dict[torch.device, Node] = {}
        self.draws = itertools.count()
        first = next(x for x in graph.nodes if x.op != "placeholder")
        for node in [x for x in graph.nodes if _unwrapped(x) is not x and x is not first]:
            first.prepend(node)  # where it holds no step back
        for node in list(graph.nodes):
            if node.target is not operator.getitem or not any(node in r.calls for r in self.runs):
                self.visit(node)
        for seed in self.seeds.values():
            if not any(seed in run.inputs for run in self.runs):
                graph.erase_node(seed)

    def visit(self, node: Node) -> None:
        used = node.all_input_nodes
        run = self.earlier_run_for(node) or self.runs[-1]
        is_needed = any(x in run.terms for x in used)
        if node.target is torch.ops.aten.native_dropout.default:
            used = [*used, seed := self.seed_for(node)]
            call = _read(node, seed=seed, number=next(self.draws))
        else:  # a view of what lies in memory is PyTorch's
            call = _read(node) if is_needed or node.target not in _aten.VIEWS else None
        if call is None:
            if node.is_impure() or any(x in self.runs[-1].terms for x in used):
                self.runs.append(_AtenRun("compile"))
            return
        tensors = [x for x in used if is_tensor(x)]
        if len(run.entries) == _MOST_STEPS or not run.takes(node, call, tensors):
            self.runs.append(run := _AtenRun("compile"))
        if run is not self.runs[-1]:
            next(reversed(run.calls)).append(node)
        run.add(node, call, tensors)
        for item in list(node.users) if run.gives_tuple(node) else ():
            next(reversed(run.calls)).append(item)
            run.add_item(item)

    def earlier_run_for(self, node: Node) -> Run | None:
        """The last one that has ended, if the node reads its values, and nothing made since."""
        if len(self.runs) < 2 or node.is_impure():
            return None
        run, used = self.runs[-2], node.all_input_nodes
        if not any(x in run.terms for x in used):
            return None
        last = next(reversed(run.calls))
        return run if all(x <= last for x in used) and not _is_impure_between(last, node) else None

    def seed_for(self, node: Node) -> Node:
        """One for all the graph's draws on a device."""
        device = _calls.tensors_in(node)[0].device
        if device not in self.seeds:
            with self.graph.inserting_before(node):
                seed = self.seeds[device] = self.graph.call_function(_seeds.on_device, (device,))
            with example(node)[0].fake_mode:
                seed.meta["val"] = torch.empty((), dtype=torch.int64, device=device)
        return self.seeds[device]


def _is_impure_between(first: Node, last: Node) -> bool:
    while (first := first.next) is not last:
        if first.is_impure():
            return True
    return False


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
    for run in reversed(_Division(module.graph).runs):
        if run.calls:
            run.replace(module.graph)
    calls = []
    for node in module.graph.nodes:
        if isinstance(node.target, Fused):
            tensors = [x for x in node.args if is_tensor(x)]
            node.target.spent = [k for k, x in enumerate(tensors) if _is_spent(x, node)]
            calls.append((node.target, list(map(example, node.args))))
    prepare(calls)
    _rewrites.shorten_calls(module.graph)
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
