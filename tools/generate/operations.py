"""Reads src/ir/operations, whose README describes the keys."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

LIST = Path(__file__).parents[2] / "src/ir/operations"


@dataclass(frozen=True)
class Operation:
    name: str
    family: str
    doc: str
    arguments: Sequence[str] = ("x",)
    defaults: Sequence[float] = ()
    rule: str = "real"
    domain: str = "any"
    bound: str = "under 1 ULP"
    cost: int = 1
    interleave: Sequence[int] = (2, 2)
    partials: Sequence[str] = ()
    aliases: Sequence[str] = ()
    internal: bool = False
    staged: bool = False
    batched: bool = False
    on_bits: bool = False
    at_subnormals: str = "other"

    @property
    def default_of(self) -> dict[str, float]:
        return dict(zip(self.arguments[::-1], self.defaults[::-1], strict=False))

    @property
    def has_in_place_form(self) -> bool:
        return self.family != "logic"


def read_operations() -> list[Operation]:
    return [
        Operation(name, path.stem, **row)
        for path in sorted(LIST.glob("*.toml"))
        for name, row in tomllib.loads(path.read_text(encoding="utf-8")).items()
    ]
