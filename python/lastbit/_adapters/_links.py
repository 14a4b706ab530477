"""Shows a library's autograd which results of one pass were computed from others."""

from typing import Any

from lastbit import _core
from lastbit._adapters._base import Adapter, Dependence


class Linker:
    """Takes the results of `Recording::links` in their order, after the pass has run."""

    def __init__(
        self, adapter: Adapter, recording: _core.Recording, inputs: list[Any], has_writes: bool
    ) -> None:
        """Call it before the pass. If the function has writes, autograd gets copies."""
        self.adapter, self.recording, self.first_link = adapter, recording, len(inputs)
        self.inputs = inputs + [(adapter.dtype(t), shape) for t, shape in recording.result_types]
        self.groups: dict[int, Dependence] = {}
        self.copied: set[int] = set()
        tracked = [k for k, x in enumerate(inputs) if adapter.needs_gradient(x)]
        tracked += range(self.first_link, len(self.inputs))
        for places, sources, reads in recording.dependencies(tracked):
            if sources[-1] >= self.first_link:
                self.groups |= {k: ([k], sources, reads) for k in places}
                old = [k for k in sources if k < self.first_link]
                self.copied.update([*reads, *old] if has_writes else ())
        for k, x in enumerate(inputs):
            self._keep(k, x)

    def computed(self, place: int, array: Any) -> Any:
        if self._is_linked(place, array):
            array = self._attach(place, array.detach())
        return self.viewed(place, array)

    def viewed(self, place: int, array: Any) -> Any:
        self._keep(self.first_link + place, array)
        return array

    def written(self, place: int, array: Any) -> None:
        if self._is_linked(place, array):
            array.copy_(self._attach(place, self.adapter.copy(array.detach())))
        self.viewed(place, array)

    def _keep(self, slot: int, array: Any) -> None:
        self.inputs[slot] = self.adapter.copy(array) if slot in self.copied else array

    def _is_linked(self, place: int, array: Any) -> bool:
        return place in self.groups and self.adapter.needs_gradient(array)

    def _attach(self, place: int, values: Any) -> Any:
        return self.adapter.attach(self.recording, self.inputs, self.groups[place], values)
