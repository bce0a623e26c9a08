"""Compiles a model written for one device to a program for a mesh.

Options are the command line's flags, as keywords: `mesh="sp=4"`, `token_block=512`, `grad=True`.
"""

from meshwright._core import InputError, RunError
from meshwright._jit import Jitted, jit
from meshwright._jobs import check, compile, evaluate, explain, generate, plan, run, train
from meshwright._program import Program
from meshwright._report import Report
from meshwright._resident import Resident

__all__ = [
    "InputError",
    "Jitted",
    "Program",
    "Report",
    "Resident",
    "RunError",
    "check",
    "compile",
    "evaluate",
    "explain",
    "generate",
    "jit",
    "plan",
    "run",
    "train",
]
