"""lastbit's commands. Each has its own --help."""

import argparse
import sys

import lastbit

COMMANDS = """\
info      says what hardware is used
bench     times functions beside the installed peers, and plots their speed
accuracy  measures one function's error beside the installed peers, and plots it
sweep     checks error bounds and equal bits, on every input and device"""


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m lastbit", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["info", "bench", "accuracy", "sweep"], help=COMMANDS)
    command = parser.parse_args(sys.argv[1:2] or ["--help"]).command
    if command == "info":
        print(lastbit.info())
        return 0
    try:
        from lastbit.accuracy import commands
        from lastbit.bench.command import bench
    except ModuleNotFoundError as error:
        sys.exit(f"{command} needs {error.name}: install lastbit with its extra, lastbit[accuracy]")
    run = {"bench": bench, "accuracy": commands.accuracy, "sweep": commands.sweep}[command]
    return run(sys.argv[2:])


if __name__ == "__main__":
    sys.exit(main())
