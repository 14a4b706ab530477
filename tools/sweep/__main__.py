import sys

from .command import sweep

if __name__ == "__main__":
    sys.exit(sweep(sys.argv[1:]))
