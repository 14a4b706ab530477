"""python -m tools.audit_symbols BUILD: fails if the linker could mix instruction sets.

An inline function that is compiled for two targets under one name is kept once, so an old CPU may
get the AVX-512 copy. Every function that a target's objects export must therefore name the target,
and none may run at start-up.
"""

import subprocess
import sys
from pathlib import Path

HIGHWAY_NAMESPACES = {"avx512": "N_AVX3", "avx2": "N_AVX2", "neon": "N_NEON"}


def main() -> None:
    functions = 0
    strays = []
    for target, namespace in HIGHWAY_NAMESPACES.items():
        for path in Path(sys.argv[1]).glob(f"**/lastbit_{target}.dir/**/*.o"):
            listing = subprocess.check_output(
                ["nm", "--defined-only", "--demangle", path], text=True
            )
            for _, kind, name in (line.split(maxsplit=2) for line in listing.splitlines()):
                functions += kind in "TtW"
                # nm leaves some deeply nested templates mangled.
                own = f"{len(target)}{target}" if name.startswith("_Z") else f"{target}::"
                is_shared = kind in "TW" and own not in name and namespace not in name
                if is_shared or name.startswith("_GLOBAL__sub_I"):
                    strays.append(f"{target}: {path.name}: {name}")
    if strays or not functions:
        sys.exit("\n".join(strays) or "found no kernels to audit")
    print(f"{functions} kernel functions stay within their targets")


if __name__ == "__main__":
    main()
