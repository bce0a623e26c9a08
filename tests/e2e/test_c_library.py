"""The C library, through ctypes. test_executables.py builds the example in C."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from command import MPIRUN, TIMEOUT_SECONDS
from tiny_models import VOCABULARY, tiny_model

CLIENT = """
import ctypes as c, os, sys
import numpy as np

class Tensor(c.Structure):
    _fields_ = [("name", c.c_char_p), ("dtype", c.c_char_p), ("rank", c.c_size_t),
                ("shape", c.POINTER(c.c_int64)), ("bytes", c.c_size_t)]

library, executable, weights, folder = sys.argv[1:]
mw = c.CDLL(library)
mw.mw_open.restype, mw.mw_error.restype = c.c_void_p, c.c_char_p
mw.mw_input.restype = mw.mw_output.restype = c.POINTER(Tensor)
place = lambda array: (c.c_void_p(array.ctypes.data), c.c_size_t(array.nbytes))

assert mw.mw_join(c.c_double(60)) == 0
assert not mw.mw_open(b"missing.mwx", None, 0) and b"missing.mwx" in mw.mw_error()
program = c.c_void_p(mw.mw_open(executable.encode(), weights.encode(), 1))
ids, logits = (each(program, c.c_size_t(0)).contents for each in (mw.mw_input, mw.mw_output))
assert (ids.name, ids.dtype, ids.shape[: ids.rank]) == (b"input_ids", b"i64", [1, 3])
assert not mw.mw_input(program, c.c_size_t(1))

tokens, result = np.array([5, 9, 2]), np.empty(logits.shape[: logits.rank], np.float32)
assert mw.mw_set_input(program, b"ids", *place(tokens)) == 2 and mw.mw_run(None) == 2
assert mw.mw_set_input(program, ids.name, *place(tokens)) == 0 and mw.mw_run(program) == 0
assert mw.mw_get_output(program, logits.name, *place(result)) == 0
np.save(f"{folder}/logits{os.environ.get('OMPI_COMM_WORLD_RANK', 0)}.npy", result)
mw.mw_close(program)
assert mw.mw_leave() == 0
"""


@pytest.mark.parametrize("processes", [1, 2])
def test_every_process_gets_the_logits(meshwright, programs, tmp_path, processes):
    if processes > 1 and not shutil.which("mpirun"):
        pytest.skip("needs Open MPI")
    model = tiny_model(tmp_path / "model")
    executable = meshwright.compile(model, mesh="tp=2", length=3)
    launcher = [MPIRUN, "-n", str(processes)] if processes > 1 else []
    library = programs.parent / "lib" / "libmeshwright-runtime.so"
    command = [*launcher, sys.executable, "-c", CLIENT, library, executable, model, tmp_path]
    subprocess.run(command, check=True, timeout=TIMEOUT_SECONDS)

    wanted = meshwright.run(model, mesh="tp=2", inputs={"input_ids": np.array([[5, 9, 2]])})
    assert wanted["logits"].shape == (1, 3, VOCABULARY)
    for rank in range(processes):
        np.testing.assert_equal(np.load(tmp_path / f"logits{rank}.npy"), wanted["logits"])
