"""What runs have found. A results file has a line of JSON per record, so files join with `cat`."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from lastbit.accuracy.measure import Worst
from lastbit.accuracy.samples import Array


@dataclass(frozen=True)
class Finding:
    """About some of a function's inputs, on one device."""

    count: int
    checksum: str
    inputs_checksum: str = ""  # of random inputs
    worst: Worst | None = None
    peers: dict[str, float] = field(default_factory=dict)  # their worst errors


def checksum(*arrays: Array) -> str:
    """Of the bits, with all NaNs made equal."""
    digest = hashlib.sha256()
    for array in arrays:
        with np.errstate(invalid="ignore"):
            digest.update(np.where(array != array, -1, array.view(f"i{array.itemsize}")).tobytes())
    return digest.hexdigest()[:16]


def worst_of(candidates: Iterable[Worst | None]) -> Worst | None:
    return max(filter(None, candidates), key=lambda worst: worst.share, default=None)


def joined(parts: Sequence[Finding]) -> Finding:
    def chained(checksums: Iterable[str]) -> str:
        text = "".join(checksums)
        return text and checksum(np.frombuffer(text.encode(), np.int8))

    return Finding(
        sum(part.count for part in parts),
        chained(part.checksum for part in parts),
        chained(part.inputs_checksum for part in parts),
        worst_of(part.worst for part in parts),
        {peer: max(part.peers[peer] for part in parts) for peer in parts[0].peers},
    )


@dataclass(frozen=True)
class Record:
    function: str
    dtype: str
    inputs: str
    device: str
    found: Finding

    def __str__(self) -> str:
        head = f"{self.function} {self.dtype} ({self.inputs}) on {self.device}"
        return f"{head}: checksum {self.found.checksum}  {self.found.worst or ''}".rstrip()


class Results:
    """A later record replaces an earlier one of the same inputs and device."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        # By function, dtype and inputs; then by device.
        self.groups: dict[tuple[str, str, str], dict[str, Record]] = defaultdict(dict)
        for line in path.read_text().splitlines() if path and path.exists() else ():
            row = json.loads(line)
            found = row.pop("found")
            if worst := found["worst"]:
                found["worst"] = Worst(**worst | {"arguments": tuple(worst["arguments"])})
            self._keep(Record(**row, found=Finding(**found)))

    def _keep(self, record: Record) -> None:
        self.groups[record.function, record.dtype, record.inputs][record.device] = record

    def add(self, record: Record) -> None:
        self._keep(record)
        if self._path:
            with self._path.open("a") as file:
                print(json.dumps(asdict(record)), file=file)

    def __iter__(self) -> Iterator[Record]:
        return (record for group in self.groups.values() for record in group.values())

    def failures(self) -> Iterator[str]:
        for (function, dtype, inputs), group in self.groups.items():
            about = f"{function} {dtype} ({inputs})"
            findings = [record.found for record in group.values()]
            if len({found.inputs_checksum for found in findings}) > 1:
                yield f"{about}: the runs drew different inputs, so they cannot be compared"
            elif len({found.checksum for found in findings}) > 1:
                each = ", ".join(f"{device} {r.found.checksum}" for device, r in group.items())
                yield f"{about}: checksums differ: {each}"
            worst = worst_of(found.worst for found in findings)
            if worst and worst.share >= 1:
                yield f"{about}: not under {worst.bound:g} ULP: {worst}"
