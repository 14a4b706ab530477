"""python -m tools.tidy BUILD: runs clang-tidy once on each source file of a build."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .generate.operations import read_operations


def preference(command: dict[str, str], families: set[str]) -> int:
    """Kernels compile once per target. The math is the same text on each, and parses fastest
    without Highway; the loops around it, and one family with tables, need the vector lanes."""
    is_math = Path(command["file"]).stem in families - {"erf"}
    return int(("LASTBIT_TARGET=scalar" in command["command"]) == is_math)


def main() -> None:
    commands = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    families = {operation.family for operation in read_operations()}
    chosen = {
        command["file"]: command
        for command in sorted(commands, key=lambda command: preference(command, families))
        if "nanobind/src" not in command["file"] and "embedded_headers" not in command["file"]
    }
    with tempfile.TemporaryDirectory() as directory:
        unknown = "-fno-ipa-sra|-fsched-pressure"  # to Clang
        listing = re.sub(unknown, "", json.dumps([*chosen.values()]))
        Path(directory, "compile_commands.json").write_text(listing)
        tidy = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", "-p", directory]
        # omp.h comes with GCC, and has an attribute that Clang does not know.
        gcc_headers = subprocess.check_output(["g++", "-print-file-name=include"], text=True)
        extra = ["-w", f"-idirafter{gcc_headers.strip()}", "-D__malloc__(...)="]
        tidy += [f"--extra-arg={argument}" for argument in extra]

        def check(file: str) -> int:
            run = subprocess.run([*tidy, file], capture_output=True, text=True)
            print(run.stdout, end="", flush=True)
            return run.returncode

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            failed = sum(map(bool, pool.map(check, chosen)))
    print(f"clang-tidy: {failed} of {len(chosen)} files have findings")
    sys.exit(failed != 0)


if __name__ == "__main__":
    main()
