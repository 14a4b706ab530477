"""The manual's accuracy page, from a results file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import lastbit as lb
from lastbit.accuracy.figures import figure, hexadecimal
from lastbit.accuracy.measure import FORMATS, PRECISION
from lastbit.accuracy.spec import all_specs

from .exhaustive import EXACT
from .results import Record, Results, worst_of

TEXT = Path(__file__).with_suffix(".md")


def documented(function: str) -> tuple[str, str]:
    """The domain and the bound, as the function's docstring states them."""
    facts = re.search(r"Domain: (.*)\.\nError: (.*)\.", getattr(lb, function).__doc__ or "")
    return (facts[1], facts[2]) if facts else ("", "")


def page(results: Results) -> str:
    records: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in results:
        records[record.function, record.dtype].append(record)
    functions = list(all_specs())

    def worst_cells(function: str, dtype: str) -> list[str]:
        worst = worst_of(record.found.worst for record in records[function, dtype])
        if worst is None:
            return ["not measured", ""]
        return [figure(worst.error), f"`{hexadecimal(worst.arguments)}`"]

    def peer_cell(function: str, dtype: str, library: str) -> str:
        found = (each for r in records[function, dtype] for each in r.found.peers.items())
        errors = [error for peer, error in found if peer.split()[0] == library]
        return figure(max(errors)) if errors else ""

    sections = []
    peers: dict[str, list[str]] = defaultdict(list)  # each library's versions
    for library, version in sorted({tuple(p.split()) for r in results for p in r.found.peers}):
        peers[library].append(version)
    titles = [f"{library} {' or '.join(versions)}" for library, versions in peers.items()]
    for dtype in "float32", "float64":
        rows = (
            [f"`{f}`", *worst_cells(f, dtype), *(peer_cell(f, dtype, peer) for peer in peers)]
            for f in functions
        )
        sections.append(_section(dtype, ["Function", "lastbit", "At", *titles], rows))
    bounds = (
        [f"`{f}`", *documented(f), *(worst_cells(f, dtype)[0] for dtype in list(FORMATS)[:2])]
        for f in functions
    )
    head = ["Function", "Domain", "Bound", "Worst in float16", "Worst in bfloat16"]
    sections.append(_section("Domains, bounds and 16-bit errors", head, bounds))
    head = ["Functions", "Dtypes", "Inputs of each", "Equal checksums on"]
    sections.append(_section("What was run", head, _coverage(results)))
    return TEXT.read_text(encoding="utf-8").format(tables="\n".join(sections), precision=PRECISION)


def _coverage(results: Results) -> Iterable[list[str]]:
    covered: dict[tuple[str, str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for (function, dtype, inputs), group in results.groups.items():
        if not group:
            continue
        kind = "exact"
        if function not in EXACT:
            kind = (
                "one-argument"
                if len(all_specs()[function].typical) == 1
                else "of several arguments"
            )
        covered[kind, inputs, ", ".join(sorted(group))][function].add(dtype)
    for (kind, inputs, devices), functions in sorted(covered.items()):
        dtypes = [d for d in FORMATS if all(d in each for each in functions.values())]
        yield [f"{len(functions)} {kind}", ", ".join(dtypes), inputs, devices]


def _section(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in cells)
