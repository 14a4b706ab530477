"""python -m tools.ranges: copies each function's ranges and peers from its Spec to the benchmark.

A Spec cannot be imported without MPFR, which a benchmark has no other use for.
"""

import json
from pathlib import Path

from lastbit.accuracy.spec import all_specs

FILE = Path(__file__).parents[1] / "python/lastbit/bench/ranges.jsonl"


def text() -> str:
    lines = []
    for name, spec in all_specs().items():
        whole = [k for k in spec.whole if k > 0]  # a first argument is always an array
        facts = {
            "name": name,
            "typical": [box for k, box in enumerate(spec.typical) if k not in whole],
            "numbers": [int(spec.typical[k][0]) for k in whole],
            "regions": () if spec.whole else spec.regions,
            "peers": spec.peers,
        }
        lines.append(json.dumps(facts) + "\n")
    return "".join(lines)


if __name__ == "__main__":
    FILE.write_text(text())
