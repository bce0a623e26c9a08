"""The command line. A wheel holds the programs inside the package."""

import os
import sys
from pathlib import Path


def _become(program: str) -> None:
    os.execv(Path(__file__).parent / "bin" / program, [program, *sys.argv[1:]])


def main() -> None:
    _become("meshwright")


def run() -> None:
    _become("meshwright-run")


def opt() -> None:
    _become("meshwright-opt")


if __name__ == "__main__":
    main()
