"""The native module. Dtypes leave it as names, and enter as names or any library's objects."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from lastbit._adapters import Adapter

def get_num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...
def targets() -> list[str]: ...
def target() -> str: ...
def get_process_thread_limit() -> int: ...
def set_process_thread_limit(count: int, /) -> None: ...
def follow_thread_limit(count: int, /) -> None: ...

__version__: str

def info() -> str: ...
def function(name: str, doc: str, defaults: tuple[float, ...] = ()) -> Callable[..., Any]:
    """The single call of an operation, internal ones too, or of the Memory row: `erf`, `erf_`."""

def single_draw(
    name: str, x: Any, p: Any, seed: Any, sequence: int, offset: int, dtype: Any, /
) -> Any:
    """The function of that name of the Random row."""

def single_reduction(
    function: str, x: Any, axes: Iterable[int] | None, keepdims: bool, dtype: Any, correction: float
) -> Any:
    """None inside a fused function, or unless the engine can run on x as it is."""

# See python/native/pytorch.h.
def pytorch_seed_on_cpu(adapter: Adapter) -> int: ...
def forward_finished(ctx: Any, /, *tensors: Any) -> Any: ...

# See python/native/override.cc.
def load_pytorch(library: int, requires_grad: int, tangent_of: int) -> None: ...
def add_route(overload: Overload, fallback: str, parameters: Sequence[Any], unary: Any) -> int: ...
def python_kernel(number: int, fallback: Any) -> Callable[..., Any]: ...
def receive(tensor: Any) -> None: ...
def raise_later(error: BaseException, message: str) -> None: ...
def count_call(number: int) -> None: ...
def take_calls() -> dict[int, int]:
    """How often each route has been computed since the last time."""

class Overload:
    def __init__(
        self, formula: str, is_row_major: bool, takes_integers: bool, written: int
    ) -> None: ...
    def record(self, arguments: tuple[Any, ...], on_gpu: bool) -> list[Any]:
        """Its results in the current recording, from an argument for each parameter but `out`."""

class Kernels:
    def __init__(self, namespace: str, key: str) -> None: ...
    def add_route(self, name: str, number: int, is_above_autograd: bool) -> None: ...
    def add_answer(self, name: str, answer: bool) -> None: ...
    def close(self) -> None: ...

class Promotion:
    """See include/lastbit/library.h."""

    def __init__(
        self,
        default_float: Any = "float32",
        default_integer: Any = "int64",
        integers_widen_floats: bool = False,
        scalars_are_weak: bool = False,
        caps_at_32_bits: bool = False,
    ) -> None: ...
    def with_default_float(self, dtype: Any) -> Promotion: ...

NUMPY_PROMOTION: Promotion
TORCH_PROMOTION: Promotion

class Recording:
    """A finished recording. It holds no arrays, and it pickles."""

    name: str
    elementwise: bool  # it has no reduction or scan, and rearranges nothing
    has_draws: bool  # so running on each part of an array does not give the parts of the result
    holds_fresh_seed: bool  # so another run would repeat draws that should be fresh
    written: list[int]  # the inputs that in-place steps write to
    input_types: list[tuple[str, tuple[int, ...]]]
    result_types: list[tuple[str, tuple[int, ...]]]
    weak_results: list[bool]
    def run(self, inputs: Sequence[Any], outs: Sequence[Any] | None = None) -> list[Any]:
        """Runs on arrays of the input types, whose adapter may take over. An out may be None."""

    # These take the Memory of each array, and read none.
    def result_strides(
        self, inputs: Sequence[Any], outs: Sequence[Any]
    ) -> list[tuple[int, ...]]: ...
    def precompile(self, inputs: Sequence[Any], outs: Sequence[Any]) -> None: ...
    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        """Records the same steps into the current recording."""

    # Variants, which include/lastbit/recording.h describes.
    def without_writes(self) -> Recording: ...
    def part(
        self, whole: Iterable[int], shape: Iterable[int], corner: Iterable[int]
    ) -> Recording: ...
    def batched(self, count: int) -> Recording: ...
    def stages(
        self,
    ) -> tuple[list[tuple[str, list[int], str, tuple[int, ...], Any, str]], list[int]]:
        """Each stage's action, operands, dtype, shape, and steps or window; and the results.

        See include/lastbit/recording.h.
        """

    def dependencies(self, tracked: Sequence[int]) -> list[tuple[list[int], list[int], list[int]]]:
        """The results, sources and reads of each Dependence: see include/lastbit/recording.h."""

    def program(self, inputs: Sequence[Any]) -> str: ...
    def cuda_source(self, inputs: Sequence[Any]) -> str: ...
    def serialise(self) -> bytes: ...
    @staticmethod
    def deserialise(data: bytes, name: str = "fuse", elementwise: bool = False) -> Recording: ...

def call_fused(
    function: Callable[..., Any],
    name: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Any,
    strict: bool = False,
) -> Any:
    """Records the function and runs that, or joins the current recording if there is one."""

def record(
    function: Callable[..., Any],
    name: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    adapter: Adapter | None = None,
) -> tuple[Recording, list[Any]]:
    """A new Recording and its inputs: the distinct arrays among the arguments, then captured ones.

    Its results are all that the function returns but None, flattened. An argument may be an
    `_adapters.Placeholder`; `adapter` then says whose rules hold. No break is possible.
    """

def record_closed(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any], /
) -> tuple[Recording, list[Any]]:
    """The same, but it refuses a function that stores a stand-in in another object."""

def explain(
    function: Callable[..., Any],
    name: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    log: Any,
    /,
) -> None:
    """Calls it as fused, tells the Log of _explain.py, and takes back its writes."""

class Slot:
    """In a pattern, one of a Recording's inputs, or counting on from those, of its results."""

    def __init__(self, index: int, array: Any, is_scalar: bool) -> None: ...

class Frozen:
    """A Recording, and patterns of its arguments and results. `inputs` has the captured ones."""

    def __init__(
        self, recording: Recording, args: Any, kwargs: Any, results: Any, inputs: list[Any]
    ) -> None: ...
    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any: ...

# Nests of tuples, lists, dicts, named tuples and dataclasses.
def leaves_of(tree: Any) -> list[Any]: ...
def with_leaves(tree: Any, leaves: Iterable[Any]) -> Any: ...
def entries_of(tree: Any) -> dict[Any, Any] | None:
    """By index, key or attribute. None for a leaf."""

# Breaks: see python/native/breaks.h. `target` is the argument that a call writes to, if known.
def can_break() -> bool: ...
def hand_over(
    why: str,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    target: Any = None,
    gives_stand_ins: bool = True,
) -> Any:
    """function(*args) on real arrays, or a TypeError that says `why` if no break is possible."""

def spelled(
    record: Callable[..., Any],
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    target: Any,
    /,
) -> Any:
    """record(*args, **kwargs), or after a TypeError or ValueError, the function handed over."""

# See python/native/xla.h.
XLA_ON_CPU: object
XLA_ON_CUDA: object

def xla_post(slot: int, recording: bytes) -> None: ...

class Value:
    """The native part of a stand-in: arithmetic, powers, abs and comparisons."""

    def __add__(self, other: Any) -> Self: ...
    def __mul__(self, other: Any) -> Self: ...

# Ufuncs and PyTorch's functions that a stand-in passes straight to these, on floats.
PLAIN_FUNCTIONS: dict[Any, Callable[..., Any]]

def set_stand_in_type(subclass: type[Value]) -> None: ...

# The current recording. Each `x` is a stand-in, a number, or an array that becomes an input.
def is_users(namespace: dict[str, Any]) -> bool:
    """What `_captures.is_users` said when it was first asked."""

def takes_stand_in(x: Any) -> bool: ...
def is_recording() -> bool: ...
def current_adapter() -> Adapter: ...
def current_inputs() -> list[Any]: ...
def shape_of(x: Any) -> tuple[int, ...]: ...
def dtype_of(x: Any) -> str: ...
def adapter_for(x: Any) -> Adapter: ...
def type_of(x: Value) -> type | None:
    """Of the array that it stands for. None under `record`."""

def known_array(x: Any) -> Any:
    """None while x is pending. Writes to it may not have run, so its values are not to be read."""

def root_array(x: Any) -> Any:
    """Likewise, but for a pending view the array that it is of."""

def stand_in_for(array: Any) -> Any: ...
def is_captured_key(x: Value) -> bool: ...
def is_immutable(x: Any) -> bool:
    """Whether `x += y` makes a new x, as it does for a NumPy scalar."""

def assign(function: str, target: Any, x: Any) -> Any: ...
def slice(x: Any, indices: tuple[Any, ...]) -> Any: ...
def subscript(x: Any, indices: tuple[Any, ...]) -> Any:
    """The same, but an element of a NumPy array is a copy."""

def transpose(x: Any, axes: Iterable[int]) -> Any:
    """For use at once: it does not stay a view of x after a break."""

# Views of a stand-in. At a break, remake(array) gives the library's own.
def permute(x: Any, axes: Iterable[int], remake: Callable[[Any], Any], /) -> Any: ...
def expand(x: Any, shape: Iterable[int], remake: Callable[[Any], Any], /) -> Any: ...
def reshape(
    x: Any, shape: Iterable[int], remake: Callable[[Any], Any], may_copy: bool, /
) -> Any: ...
def contiguous(x: Any, remake: Callable[[Any], Any], /) -> Any: ...
def in_row_major_order(computed: Any, /) -> Any: ...

# New arrays: see include/lastbit/shapes.h.
def join(arrays: Iterable[Any], axis: int, stacks: bool, /) -> Any: ...
def take(x: Any, indices: Any, axis: int, is_along: bool, wraps: bool, /) -> Any: ...
def matmul(x: Any, y: Any, /) -> Any: ...
def full(like: Any, shape: Iterable[int], value: Any, dtype: Any, /) -> Any: ...
def detach(x: Any) -> Any: ...
def reduce(
    function: str, x: Any, axes: Iterable[int] | None, keepdims: bool, dtype: Any, correction: float
) -> Any: ...
def broadcast(x: Any, shape: Iterable[int]) -> Any: ...
def index(shape: Iterable[int], strides: Iterable[int], offset: int) -> Any: ...
def draw(
    function: str,
    x: Any,
    p: Any,
    seed: Any,
    is_fresh: bool,
    sequence: int,
    offset: int,
    dtype: Any,
    strides: Iterable[int] | None,
) -> Any:
    """The draws of that function of the Random row: see Random in include/lastbit/recording.h."""

# See python/lastbit/_adapters/_labels.py.
def has_labels(x: Any) -> bool: ...
def split(function: str, x: Any) -> tuple[Any, Any]:
    """A plain stand-in for the values of x and its Labels, or else x and None."""

def with_labels(values: Any, labels: Any) -> Any: ...
def snapshot(array: Any) -> Any:
    """A stand-in for a copy of a NumPy array, once the recorded writes to it have run."""

def is_differentiating() -> bool: ...
def require_seeds(function: str, since: Any) -> None: ...
def stop_gradient(x: Any) -> Any: ...
def watch(function: str, x: Any) -> tuple[Any, Any]:
    """Two stand-ins for x: one to use in its place, and one to differentiate by."""

def vjp(
    function: str, outputs: Iterable[Any], cotangents: Iterable[Any], watched: Iterable[Any]
) -> list[Any]: ...
def jvp(outputs: Iterable[Any], watched: Iterable[Any], tangents: Iterable[Any]) -> list[Any]: ...
def derivative(output: Any, watched: Any) -> Any: ...
