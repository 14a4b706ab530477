"""Types for the signatures of the functions."""

from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray


class Shaped(Protocol):
    """An array of any library, but not a NumPy scalar."""

    @property
    def shape(self) -> Any: ...
    def __len__(self) -> int: ...


Array = TypeVar("Array", bound=Shaped)
NumPyOperand = NDArray[Any] | float
