"""Timings, and their file."""

import importlib.metadata
import json
import os
import platform
import re
import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import lastbit as lb

OURS = "lastbit"
COPY = "copy"  # of the same bytes, on a GPU: a yardstick and no rival
CLIFF = 5  # inputs of any one magnitude may take this many times as long as typical ones
USUAL = f"{CLIFF}× lastbit's usual"  # that allowance, which counts where the peers are faster


@dataclass(frozen=True)
class Result:
    function: str
    dtype: str
    size: int
    details: str
    rows: list[str]  # the targets that apply
    target: float  # the least ratio that meets them
    seconds: dict[str, float]
    first_call: dict[str, float] = field(default_factory=dict)
    host: dict[str, float] = field(default_factory=dict)  # seconds to queue a call on a GPU

    @property
    def rivals(self) -> dict[str, float]:
        return {k: time for k, time in self.seconds.items() if k not in (OURS, COPY, USUAL)}

    @property
    def rival(self) -> str:
        fastest = min(self.rivals, key=self.seconds.__getitem__)
        return USUAL if self.seconds.get(USUAL, 0) > self.seconds[fastest] else fastest

    @property
    def ratio(self) -> float:
        return self.seconds[self.rival] / self.seconds[OURS]


@dataclass
class Run:
    command: str
    machine: str
    results: list[Result] = field(default_factory=list)
    memory: dict[str, int] = field(default_factory=dict)  # bytes a thread beyond the outputs

    @classmethod
    def here(cls, command: Sequence[str], gpu: str = "") -> Self:
        cpuinfo = Path("/proc/cpuinfo").read_text()
        model = re.search(r"model name\s*: (.*)", cpuinfo)
        cpu = f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {lb.target()}"
        peers = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
        names = ["NumPy", "SciPy", "torch", "JAX", "numexpr", "cupy-cuda12x", "cupy-cuda13x"]
        versions = ", ".join(f"{n} {peers[n.lower()]}" for n in names if n.lower() in peers)
        return cls(shlex.join(command), f"{gpu or cpu}; {versions}")

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        return cls(**saved | {"results": [Result(**each) for each in saved["results"]]})
