"""The command line. A wheel holds the programs inside the package, and a build folder beside it."""

import os
import sys
from pathlib import Path


def _become(program: str) -> None:
    package = Path(__file__).parent
    folder = package / "bin" if (package / "bin").exists() else package.parents[1] / "bin"
    os.environ.setdefault("MESHWRIGHT_PYTHON", sys.executable)
    os.execv(folder / program, [program, *sys.argv[1:]])


def main() -> None:
    _become("meshwright")


def run() -> None:
    _become("meshwright-run")


def opt() -> None:
    _become("meshwright-opt")


if __name__ == "__main__":
    main()
