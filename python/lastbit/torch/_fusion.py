"""Fuses the nodes that a fused function left in Dynamo's graph.

Dynamo has traced the plain function on tensors, so containers, attributes and aliases are its
business, and the graph is right as it stands. Each run of nodes that lastbit can record becomes
one node, `_nodes.run`. What lies between the runs stays with PyTorch.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from lastbit.torch import _calls, _nodes, _operator, _seeds
from lastbit.torch._calls import Call, example, is_tensor
from lastbit.torch._writes import memory_of


class Run:
    """Nodes that can be computed together, at the place of the last one.

    Its writes become a copy_ after it, so it may reach what it writes to through one node only.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.entries: list[Any] = []
        self.calls: dict[Node, Call | None] = {}  # None for an item of a tuple
        self.terms: dict[Node, Any] = {}  # of the values that it computes
        self.inputs: dict[Node, None] = {}  # the other tensors that it uses
        self.reached: dict[int, set[Node]] = defaultdict(set)  # by their memory
        self.written: set[int] = set()
        self.fresh_draws: dict[int, Node] = {}  # by their entries
        self.size_questions: list[tuple[Node, Node]] = []  # each with the value that it asks about
        self.has_gradient = False

    def takes(self, node: Node, call: Call, tensors: list[Node]) -> bool:
        if any(example(x).device != example(y).device for x in tensors for y in [*self.inputs][:1]):
            return False
        reached: dict[int, set[Node]] = defaultdict(set)
        for x in [*tensors, node] if call.is_view else tensors:
            reached[memory_of(example(x))].add(x)
        target = call.target and memory_of(example(call.target))
        return all(
            len(nodes | self.reached.get(memory, set())) == 1
            for memory, nodes in reached.items()
            if memory in self.written or memory == target
        )

    def add(self, node: Node, call: Call, tensors: list[Node]) -> None:
        self.inputs.update(dict.fromkeys(x for x in tensors if x not in self.terms))
        home, _, args, _ = call.entry
        if home == "random" and args[2] is None:
            self.fresh_draws[len(self.entries)] = node
        self.has_gradient = self.has_gradient or node.target is _nodes.gradient
        self.calls[node] = call
        self.entries.append(map_arg(call.entry, lambda x: self.terms.get(x, x)))
        if call.target is None:
            self.terms[node] = ("entry", len(self.entries) - 1)
        else:
            self.written.add(memory_of(example(call.target)))
        for x in [*tensors, node] if call.is_view else tensors:
            self.reached[memory_of(example(x))].add(x)

    def gives_tuple(self, node: Node) -> bool:
        return node in self.terms and not is_tensor(node)

    def add_item(self, node: Node) -> None:
        self.calls[node] = None
        whole: Any = node.args[0]
        term = self.terms[whole]
        self.terms[node] = term if whole.args[0] == "derivative" else ("item", term, node.args[1])

    def can_follow(self, node: Node, call: Call | None, used: list[Node]) -> bool:
        """Whether a node that is left to PyTorch may run before the earlier nodes of this Run."""
        if any(x in self.terms for x in used) or node.op == "call_module":
            return False
        if node.op in ("get_attr", "placeholder") or _calls.asks_for_size(node):
            return True
        if used and all(map(_calls.is_number, used)):
            return True
        if call is not None and call.target is None:
            shared = self.written
        elif _calls.tensors_in(node) or (used and _calls.is_number(node)):
            shared = set(self.reached)  # it may write to any argument
        else:
            return False  # it may set the grad mode, the stream or the like
        return not any(memory_of(x) in shared for each in used for x in _calls.tensors_in(each))

    def check(self) -> None:
        """Raises the error of steps that are refused together."""
        entries = self._seeded({k: 2**63 + k for k in self.fresh_draws})
        _operator.record_example(*_nodes.close(self.name, map_arg(entries, example), ()))

    def _seeded(self, seeds: dict[int, Any]) -> list[Any]:
        entries = list(self.entries)
        for k, seed in seeds.items():
            home, name, args, kwargs = entries[k]
            entries[k] = home, name, (*args[:2], seed, *args[3:]), kwargs
        return entries

    def replace(self, graph: Graph) -> None:
        """Puts one node in place of its own. A view that is used later is still made by PyTorch."""
        last = next(reversed(self.calls))
        after = last.next
        for question, value in self.size_questions:
            with graph.inserting_before(question):
                sizes = [self._size(n, question) for n in example(value).shape]
                question.update_arg(0, graph.call_function(_nodes.shaped, (sizes,)))
        seeds = {}
        for k, draw in self.fresh_draws.items():  # in their order among PyTorch's own draws
            with graph.inserting_before(draw):
                earlier = [x for x in self.inputs if x < draw]
                seeds[k] = graph.call_function(_seeds.tensor, (earlier,))

        removed, views, results = set(), [], []
        for node, call in reversed(self.calls.items()):
            is_used = any(user not in removed for user in node.users)
            if call is not None and call.target is not None:
                node.replace_all_uses_with(call.target)
            elif is_used and call is not None and call.is_view:
                views.append(node)
                continue
            elif is_used:
                results.append(node)
            removed.add(node)
        results.reverse()

        if results or self.written:
            with graph.inserting_before(after):
                terms = [self.terms[node] for node in results]
                fused = self.call(graph, self._seeded(seeds), terms, list(map(example, results)))
                fused.meta = last.meta | {"example_value": tuple(map(example, results))}
                for k, node in enumerate(results):
                    item = graph.call_function(operator.getitem, (fused, k))
                    item.meta = node.meta
                    node.replace_all_uses_with(item)
        for view in reversed(views):
            after.prepend(view)
        for node in reversed(self.calls):
            if node in removed:
                graph.erase_node(node)

    def call(self, graph: Graph, entries: list[Any], terms: list[Any], likes: list[Any]) -> Node:
        """Adds the node that gives the values of those terms, in the memory order of `likes`."""
        orders = list(map(_nodes.order_of, likes))
        return graph.call_function(_nodes.run, (self.name, entries, terms, orders))

    def _size(self, size: Any, before: Node) -> Any:
        if isinstance(size, torch.SymInt):
            for x in self.inputs:
                for k, known in enumerate(example(x).shape):
                    if x < before and _operator.is_same_shape([known], [size]):
                        return x, k
        return int(size)


class Division:
    """The nodes from an outermost `enter` to its `leave`, divided into Runs.

    A TypeError or ValueError says why the call must run eagerly.
    """

    def __init__(self, first: Node, last: Node) -> None:
        self.name = str(first.args[0])
        self.runs = [Run(self.name)]
        self.markers: list[Node] = []
        self.strict: list[bool] = []  # of each call that has been entered
        # As in eager mode, PyTorch itself does what involves captured tensors alone.
        self.stand_ins: set[Node] = set()
        self.targets: dict[Node, Node] = {}  # of in-place steps
        nodes = [first]
        while nodes[-1] is not last:
            nodes.append(nodes[-1].next)
        used = [example(x) for node in nodes for x in node.all_input_nodes]
        self.has_variable_sizes = any(map(_operator.is_variable, used))
        for node in nodes:
            self.visit(node)
        self.runs = [run for run in self.runs if run.calls]

    def resolve(self, node: Node) -> Node:
        return self.targets.get(node, node)

    def visit(self, node: Node) -> None:
        run, used = self.runs[-1], [self.resolve(x) for x in node.all_input_nodes]
        if node.target is _nodes.enter:
            self.markers.append(node)
            self.strict.append(bool(node.args[1]))
            self.stand_ins.update(used)
        elif node.target is _nodes.leave:
            self.markers.append(node)
            self.strict.pop()
        elif _calls.is_numpys(node):
            raise TypeError(f"{self.name}: it uses NumPy")
        elif _calls.asks_for_size(node) and used[0] in run.terms:
            run.size_questions.append((node, used[0]))
        elif node.target is operator.getitem and run.gives_tuple(used[0]):
            run.add_item(node)
            self.stand_ins.add(node)
        else:
            self.place(node, used)

    def place(self, node: Node, used: list[Node]) -> None:
        is_own = node.target in (_nodes.step, _nodes.gradient)
        is_ours = is_own or not self.stand_ins.isdisjoint(used)
        call = _calls.read(node)
        if call is not None:
            target = call.target and self.resolve(call.target)
            call = Call(map_arg(call.entry, self.resolve), target, call.is_view)
        elif is_ours and any(self.strict) and not _calls.is_no_break(node):
            raise TypeError(f"{self.name}: lastbit has no operation {node.target}")
        if is_ours and _calls.tensors_in(node):
            self.stand_ins.add(node)
        if call is not None and is_ours and self.add(node, call, used):
            return
        if not self.runs[-1].can_follow(node, call, used):
            self.runs.append(Run(self.name))

    def add(self, node: Node, call: Call, used: list[Node]) -> bool:
        run, tensors = self.runs[-1], [x for x in used if is_tensor(x)]
        if node.target is _nodes.gradient:
            self.check_gradient(call)
        elif call.entry[1] == "__getitem__" and self.has_variable_sizes and not run.has_gradient:
            return False  # a recorded slice would fix every size of the Run
        if not run.takes(node, call, tensors):
            run = Run(self.name)
            if not run.takes(node, call, tensors):
                return False
            self.runs.append(run)
        run.add(node, call, tensors)
        if call.target is not None:
            self.targets[node] = call.target
        return True

    def check_gradient(self, call: Call) -> None:
        run, (_, name, args, _) = self.runs[-1], call.entry
        watched: list[Node] = []
        if name != "watch":
            map_arg(args[3 if name == "vjp" else 1], watched.append)
        if not all(x in run.terms for x in watched):
            raise TypeError(f"{self.name}: a step that it differentiates is not lastbit's")
        if name == "vjp" and args[0] == "vjp" and watched:
            since = run.terms[watched[0]][1][1]
            if any(k > since for k in run.fresh_draws):
                raise ValueError("vjp: f draws with no seed; pass seed=, or use value_and_grad")


def outermost_calls(graph: Graph) -> Iterator[tuple[Node, Node]]:
    """The `enter` and `leave` of each that has ended."""
    markers = [
        node
        for target in (_nodes.enter, _nodes.leave)
        for node in graph.find_nodes(op="call_function", target=target)
    ]
    entered = []
    for node in sorted(markers):
        if node.target is _nodes.enter:
            entered.append(node)
        elif (first := entered.pop()) and not entered:
            yield first, node


def objection(graph: Graph) -> str | None:
    """Why the call whose `leave` ends the graph must run eagerly, if it must."""
    for first, last in outermost_calls(graph):
        if last is next(iter(reversed(graph.nodes))):
            try:
                for run in Division(first, last).runs:
                    run.check()
            except (TypeError, ValueError) as error:
                return str(error)
    return None


def fuse(root: GraphModule) -> None:
    """Also in the graphs of checkpoints, conditions and the like."""
    for module in root.modules():
        if not isinstance(module, GraphModule):
            continue
        calls = list(outermost_calls(module.graph))
        # From the end, so that replacing a node also updates the Runs that use it.
        for first, last in reversed(calls):
            division = Division(first, last)
            for marker in division.markers:
                marker.args = ()
            for run in reversed(division.runs):
                run.replace(module.graph)
            for marker in division.markers:
                module.graph.erase_node(marker)
        if calls:
            module.graph.lint()
            module.recompile()
