"""Types of command-line options."""

import argparse
from pathlib import Path


def natural(text: str) -> int:
    if not text.replace("_", "").isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def positive(text: str) -> int:
    if (number := natural(text)) == 0:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def new_file(text: str) -> Path:
    """Checked before the run, so that a slip does not cost its results."""
    if not Path(text).parent.is_dir() or Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} must be a file in a folder that exists")
    return Path(text)
