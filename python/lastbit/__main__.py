"""lastbit's commands. Each has its own --help."""

import argparse
import importlib
import sys

import lastbit

COMMANDS = """\
info      says what hardware is used
bench     times functions beside the installed peers, and plots their speed
accuracy  measures one function's error beside the installed peers, and plots it"""


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m lastbit", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["info", "bench", "accuracy"], help=COMMANDS)
    command = parser.parse_args(sys.argv[1:2] or ["--help"]).command
    if command == "info":
        print(lastbit.info())
        return 0
    try:
        module = importlib.import_module(f"lastbit.{command}.command")
    except ModuleNotFoundError as error:
        sys.exit(f"{command} needs {error.name}: install the extra, lastbit[{command}]")
    status: int = getattr(module, command)(sys.argv[2:])
    return status


if __name__ == "__main__":
    sys.exit(main())
