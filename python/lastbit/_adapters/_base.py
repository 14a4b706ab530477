"""What the native module asks of an adapter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from lastbit import _adapters, _core, _functions

DTYPES = frozenset(
    ["bool", "float16", "bfloat16", "float32", "float64"]
    + [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
)

# The places of some results, of their sources among the inputs, and of the inputs read.
Dependence = tuple[Sequence[int], Sequence[int], Sequence[int]]

# The address, dtype, shape, byte strides, GPU (-1 for the CPU), and whether it may be written.
Memory = tuple[int, Any, Sequence[int], Sequence[int], int, bool]


class Call:
    """A single call, shaped like a Recording with one result.

    Its inputs are the function's arguments, so numbers, None and a dtype may be among them.
    """

    elementwise = True

    def __init__(self, function: Callable[..., Any], arguments: Sequence[str]) -> None:
        self.function = function
        self.arguments = arguments
        self.name = function.__name__
        self.written = [0] if self.name.endswith("_") else []

    def run(self, inputs: Sequence[Any], outs: Sequence[Any] | None = None) -> list[Any]:
        if outs is None or outs[0] is None:
            return [self.function(*inputs)]
        return [self.function(*inputs, out=outs[0])]

    def record(
        self, inputs: Sequence[Any], adapter: "Adapter | None" = None
    ) -> tuple[_core.Recording, list[Any]]:
        """The same call as a Recording, and its arrays. An in-place call has no result there."""
        steps = self._without_result if self.written else self.function
        return _core.record(steps, self.name, tuple(inputs), {}, adapter)

    def _without_result(self, *arguments: Any) -> None:
        self.function(*arguments)


Task = Call | _core.Recording


class Adapter:
    """One way of handling the arrays of one library.

    The engine runs on a call's arrays if they all have one `direct` adapter, which exposes them and
    does not ask to take over. Otherwise the adapter of highest priority gets the call in
    `take_over`. The native module reads each field once.
    """

    library = "NumPy"
    priority = 10
    direct = False
    promotion = _core.NUMPY_PROMOTION  # as a property, it is read at each call
    is_immutable = False  # `x += y` makes a new array
    hides_stream = False  # `stream` is not the one it works on, so a GPU call waits for its work
    accepts_numpy = False  # NumPy arrays may join its own
    has_labels = False  # or a mask: see _labelled.py
    is_pandas = False  # it would store the stand-in for a scalar as an object, so there are none
    strong_scalars = True  # NumPy scalars promote by their dtype, and not like Python numbers

    # A capsule of DLPack's C exchange API. Without it, `expose(array)` gives a DLPack capsule, a
    # Memory, or None to take over.
    exchange: object = None
    expose: Callable[[Any], Any] | None = None
    takes_over: Callable[[Any], bool] | None = None
    # For PyTorch alone, in place of `takes_over`: see python/native/pytorch.h.
    pytorch: object = None
    # Is told of the arrays that a call wrote to.
    written: Callable[[tuple[Any, ...]], object] | None = None
    # (what `empty` gave, now filled; an argument) -> the result.
    adopt: Callable[[Any, Any], Any] | None = None

    # For fused functions: see "Breaks and captured arrays" in docs/architecture.md.
    # Whether the library's autograd is on. See also `with_tracking`.
    is_tracking: Callable[[], bool] | None = None
    # A count of the writes to an array, or None where there is none.
    version: Callable[[Any], int | None] | None = None
    # Whether a write among these arrays would be a new array and a copy, as under autograd.
    writes_by_copy: Callable[[list[Any]], bool] | None = None
    # The array in which autograd adds up an array's gradient, or None.
    gradient_of: Callable[[Any], Any] | None = None

    def needs_gradient(self, array: Any) -> bool:
        """Whether the library's eager autograd follows the array."""
        return False

    def attach(
        self, recording: _core.Recording, inputs: list[Any], group: Dependence, values: Any
    ) -> Any:
        """The values of the group's one result, with a node that leads to its sources."""
        raise NotImplementedError

    def takes_stand_in(self, array: Any) -> bool:
        """Whether operators mean on this array what they do on a stand-in. Unless `direct`."""
        return True

    def copy(self, array: Any) -> Any:
        return _functions.clone(array)

    def shielded(self, inputs: list[Any], written: list[Any]) -> list[Any]:
        """The inputs, with a copy of each that autograd may save and a later step overwrite."""
        return inputs

    def is_in_custom_step(self) -> bool:
        """Whether autograd is off because a step with a gradient of its own is running."""
        return False

    def with_tracking(self, is_on: bool, function: Callable[..., Any], *args: Any) -> Any:
        """function(*args), with the library's autograd on or off."""
        return function(*args)

    def describe(self, array: Any) -> tuple[Any, Sequence[int], bool]:
        """The dtype, the shape, and whether the dtype is weak."""
        return array.dtype, array.shape, False

    def dtype(self, name: str) -> Any:
        if name == "bfloat16":
            import ml_dtypes

            return np.dtype(ml_dtypes.bfloat16)
        return np.dtype(name)

    def empty(self, dtype: str, shape: Sequence[int], strides: Sequence[int], gpu: int) -> Any:
        """A new array. Its strides count elements and leave no gaps."""
        raise NotImplementedError

    def stream(self, gpu: int) -> int:
        """The current CUDA stream."""
        raise NotImplementedError

    def fresh_seed(self, arrays: list[Any]) -> Any:
        """For a draw with no seed among these arrays: an int, a 0-d array, or None for entropy."""
        return None

    def call(
        self, function: Callable[..., Any], names: list[str], inputs: list[Any], out: Any
    ) -> Any:
        """Where a single call arrives."""
        call = Call(function, names)
        results = self.take_over(call, inputs, [out])
        if call.written:
            return inputs[0]
        return results[0] if out is None else out

    def take_over(self, task: Task, inputs: list[Any], outs: list[Any]) -> list[Any]:
        """The task's results, which are its `outs` where those are not None."""
        has_scalars = any(isinstance(x, np.generic) for x in inputs)
        if self.library == "NumPy" or not has_scalars:
            refuse(task, inputs, outs)
        if not self.strong_scalars:
            return task.run([x.item() if isinstance(x, np.generic) else x for x in inputs], outs)
        if not isinstance(task, Call) or (task.written and isinstance(inputs[0], np.generic)):
            refuse(task, inputs, outs)
        recording, arrays = task.record(inputs, self)  # where a scalar is on no device
        return recording.run(arrays, [] if task.written else outs) or inputs[:1]

    def run_unwrapped(
        self, task: Task, inputs: list[Any], outs: list[Any], unwrap: Callable[[Any], Any]
    ) -> list[Any]:
        """Runs on `unwrap` of each array, and passes what that writes to `store`."""
        given = {id(x): x for x in (*inputs, *outs) if x is not None}
        plain = {key: unwrap(x) for key, x in given.items()}
        if all(plain[key] is x for key, x in given.items()):
            return Adapter.take_over(self, task, inputs, outs)
        results = task.run([plain.get(id(x)) for x in inputs], [plain.get(id(x)) for x in outs])
        for target in targets(task, inputs, outs):
            if plain[id(target)] is not target:
                self.store(target, plain[id(target)])
        return [result if out is None else out for result, out in zip(results, outs, strict=True)]

    def store(self, target: Any, values: Any) -> None:
        """Copies values back, if unwrapping the target made a copy."""


@dataclass(frozen=True, eq=False)
class Placeholder:
    """An argument for `_core.record` that has only a dtype and a shape."""

    dtype: Any
    shape: Sequence[int]
    weak: bool = False

    class Describer(Adapter):
        priority = 0

        def describe(self, array: "Placeholder") -> tuple[Any, Sequence[int], bool]:
            return array.dtype, array.shape, array.weak


def targets(task: Task, inputs: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
    """The arrays that the task writes to."""
    return [inputs[k] for k in task.written] + [out for out in outs if out is not None]


def named(task: Task, inputs: Sequence[Any], outs: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Each input and output, with its name for messages."""
    names = task.arguments if isinstance(task, Call) else [f"array {k}" for k in range(len(inputs))]
    yield from zip(names, inputs, strict=True)
    yield from (("out", out) for out in outs if out is not None)


def refuse_writes(task: Task, outs: Sequence[Any], reason: str) -> None:
    if task.written or any(out is not None for out in outs):
        raise TypeError(f"{task.name}: {reason}, so nothing is written in place or to out")


def _arrays(
    task: Task, inputs: Sequence[Any], outs: Sequence[Any]
) -> list[tuple[str, Any, Adapter]]:
    return [
        (name, x, adapter)
        for name, x in named(task, inputs, outs)
        if (adapter := _adapters.find(type(x))) is not None
    ]


def check_kinds(task: Task, inputs: Sequence[Any], outs: Sequence[Any]) -> None:
    """Refuses arrays of two libraries, and dtypes that lastbit lacks."""
    arrays = _arrays(task, inputs, outs)
    lead_name, _, lead = max(arrays, key=lambda entry: entry[2].priority)
    for name, x, adapter in arrays:
        if adapter.library not in (lead.library, "NumPy" if lead.accepts_numpy else None):
            raise TypeError(
                f"{task.name}: {name} is from {adapter.library} but {lead_name} is from "
                f"{lead.library}; convert one of them"
            )
        dtype = _adapters.dtype_name(adapter.describe(x)[0])
        if dtype not in DTYPES:
            raise TypeError(f"{task.name}: {name} is {dtype}, which is not a supported dtype")


def refuse(task: Task, inputs: Sequence[Any], outs: Sequence[Any]) -> NoReturn:
    """Raises the error that says why the engine cannot run on these arrays."""
    check_kinds(task, inputs, outs)
    arrays = _arrays(task, inputs, outs)
    lead_name, lead_array, _ = max(arrays, key=lambda entry: entry[2].priority)
    for name, x, _ in arrays:
        device = str(getattr(x, "device", "cpu"))
        if not any(kind in device.lower() for kind in ("cpu", "cuda")):
            raise ValueError(f"{task.name}: {name} is on {device}, not on the CPU or a CUDA GPU")
    kind = type(lead_array).__name__
    raise TypeError(f"{task.name}: {lead_name} is a {kind} whose memory cannot be read")
