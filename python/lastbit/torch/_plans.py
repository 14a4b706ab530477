"""What the backend puts in the place of a run of operators, and where its results go."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from lastbit import _adapters
from lastbit._adapters._base import Memory
from lastbit.torch import _operator
from lastbit.torch._tape import Tape
from lastbit.torch._writes import memory_of

_MOST_PLANS = 64
_LEAST_REUSED_BYTES = 1 << 16
_MOST_COMPILERS = 16
_SPACING = 1 << 48  # of made-up addresses

Place = Callable[[Sequence[Tensor]], Tensor]


def hinted(x: Any) -> Any:
    """As in the call that was traced, and without tying the graph to that."""
    if isinstance(x, Tensor):
        return _adapters.Placeholder(x.dtype, tuple(map(hinted, x.shape)))
    if isinstance(x, torch.SymInt) and x.node.hint is None:
        raise ValueError("a size depends on values")
    return _operator.example(x)


def _described(x: Tensor, block: int) -> Memory:
    address = (1 + block) * _SPACING + hinted(x.storage_offset()) * x.itemsize
    strides = tuple(hinted(step) * x.itemsize for step in x.stride())
    gpu = x.device.index if x.is_cuda else -1
    return address, _adapters.dtype_name(x.dtype), tuple(map(hinted, x.shape)), strides, gpu, True


def _strides_in(order: Sequence[int], shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    strides = [0] * len(shape)
    for k in reversed(order):
        strides[k], itemsize = itemsize, itemsize * max(shape[k], 1)
    return tuple(strides)


class Plan:
    """A run on inputs of some layouts, which may be fake."""

    def __init__(self, fused: "Fused", inputs: Sequence[Any]) -> None:
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        self.recording = fused.tape.record(list(map(hinted, inputs)))
        blocks = list(map(memory_of, tensors))
        self.inputs = [_described(x, blocks.index(memory_of(x))) for x in tensors]
        self.device = tensors[0].device
        self.wanted: list[Memory] = []
        for order, (name, shape) in zip(fused.orders, self.recording.result_types, strict=True):
            address = (1 + len(tensors) + len(self.wanted)) * _SPACING
            strides = _strides_in(order, shape, getattr(torch, name).itemsize)
            self.wanted.append((address, name, shape, strides, self.inputs[0][4], True))
        spent = list(fused.spent) if tensors[0].is_cpu else []
        # None where lastbit allocates the result, since its own layout serves.
        self.places = [self._reused(out, tensors, spent) for out in self.wanted]
        for k, strides in enumerate(self.recording.result_strides(self.inputs, self._outs())):
            if self.places[k] is None:
                self._place_unless_fit(k, strides)
        self.checked: list[tuple[int, ...]] = []  # the strides of the last results

    def run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        outs = [place and place(tensors) for place in self.places] if any(self.places) else None
        results = self.recording.run(tensors, outs)
        # lastbit's own layouts also depend on which arrays share memory.
        if (strides := list(map(Tensor.stride, results))) != self.checked:
            for k, y in enumerate(results):
                if place := self._place_unless_fit(k, [n * y.itemsize for n in strides[k]]):
                    results[k] = place(tensors).copy_(y)
            self.checked = list(map(Tensor.stride, results))
        return results

    def _outs(self) -> list[Memory | None]:
        return [place and out for place, out in zip(self.places, self.wanted, strict=True)]

    def _place_unless_fit(self, k: int, strides: Sequence[int]) -> Place | None:
        _, name, shape, wanted, *_ = self.wanted[k]
        if all(n <= 1 or a == b for n, a, b in zip(shape, strides, wanted, strict=True)):
            return None
        dtype, device = getattr(torch, name), self.device
        steps = [stride // dtype.itemsize for stride in wanted]
        self.places[k] = lambda _: torch.empty_strided(shape, steps, dtype=dtype, device=device)
        return self.places[k]

    def _reused(self, out: Memory, tensors: Sequence[Tensor], spent: list[int]) -> Place | None:
        """The memory of an input is in the cache, and has no pages to fault in."""
        for k in spent:
            size = tensors[k].itemsize * hinted(tensors[k].numel())
            if self.inputs[k][1:] == out[1:] and size >= _LEAST_REUSED_BYTES:
                spent.remove(k)
                return lambda tensors: tensors[k].data  # which is no view to autograd
        return None

    def precompile(self) -> None:
        self.recording.precompile(self.inputs, self._outs())


class Fused:
    """A run of operators, which is recorded once for each layout of its inputs.

    Each result has its dimensions in memory in its order, from the outermost.
    """

    __name__ = "fused"

    def __init__(self, tape: Tape, orders: Sequence[Sequence[int]]) -> None:
        self.tape, self.orders = tape, orders
        self.spent: list[int] = []  # those of its tensors that nothing reads afterwards
        self.plans: dict[Any, Plan] = {}
        self.only_plan: Plan | None = None  # if all inputs are tensors of fixed sizes

    def __call__(self, *inputs: Any) -> list[Tensor]:
        if self.only_plan is not None:
            return self.only_plan.run(inputs)
        key = tuple([(x.shape, x.stride()) if isinstance(x, Tensor) else x for x in inputs])
        if (plan := self.plans.get(key)) is None:
            if len(self.plans) >= _MOST_PLANS:
                self.plans.clear()
            plan = self.plans[key] = Plan(self, inputs)
        return plan.run([x for x in inputs if isinstance(x, Tensor)])


def prepare(calls: Sequence[tuple[Fused, Sequence[Any]]]) -> None:
    """Plans a graph's runs from examples of their inputs, and compiles GPU kernels side by side."""
    with ThreadPoolExecutor(_MOST_COMPILERS) as pool:
        jobs = []
        for fused, inputs in calls:
            with contextlib.suppress(ValueError):  # a size depends on values
                plan = Plan(fused, inputs)
                if all(isinstance(x, Tensor) and not _operator.is_variable(x) for x in inputs):
                    fused.only_plan = plan
                if plan.device.type == "cuda":
                    jobs.append(pool.submit(plan.precompile))
        for job in jobs:
            job.result()
