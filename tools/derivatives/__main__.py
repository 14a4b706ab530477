"""`python -m tools.derivatives [COUNT [NAME ...]]` prints the table of docs/derivatives.md."""

import sys
from collections.abc import Sequence

from .measure import sampled, specs


def main(count: int, names: Sequence[str]) -> None:
    print("| Function | First, float32 | First, float64 | Second, float32 | Second, float64 |")
    print("|---|---|---|---|---|")
    for name in names or specs():
        both = [sampled(specs()[name], dtype, count, seed=1) for dtype in ("float32", "float64")]
        errors = [max(w.error for *_, w in one.measure(n)) for n in (1, 2) for one in both]
        print(f"| `{name}` |", *(f"{error:.1f} |" for error in errors), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000, sys.argv[2:])
