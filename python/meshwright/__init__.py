"""Compiles a model written for one device to a program for a mesh.

Options are the command line's flags, as keywords: `mesh="sp=4"`, `token_block=512`, `grad=True`.
"""

from meshwright._core import InputError, RunError
from meshwright._jit import Jitted, jit
from meshwright._jobs import Program, check, compile, explain, plan, run
from meshwright._report import Report

__all__ = [
    "InputError",
    "Jitted",
    "Program",
    "Report",
    "RunError",
    "check",
    "compile",
    "explain",
    "jit",
    "plan",
    "run",
]
