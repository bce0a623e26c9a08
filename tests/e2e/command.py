"""Runs the `meshwright` command, and reads what it writes.

A model is a path, a hub name, or the text of a program. Options are keywords: `mesh="sp=2"` is
`--mesh sp=2`, `random_weights=True` is `--random-weights`, None and False leave the option out, and
a dict of arrays, as in `inputs={"arg0": x}`, becomes a safetensors file. A list repeats the option.
"""

import copy
import itertools
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

ROOT = Path(__file__).parents[2]
MPIRUN, SIMULATE = ROOT / "scripts" / "mpirun", ROOT / "scripts" / "with-cuda-simulator"
EXAMPLES = ROOT / "examples"
RING, LAYERS = EXAMPLES / "ring_attention.mlir", EXAMPLES / "mlp_layers.mlir"

# Far longer than any test takes: it only turns a hang into a failure.
TIMEOUT_SECONDS = 900

STORED_TYPES = {
    "BOOL": "?",
    "U8": "u1",
    "U64": "u8",
    "I8": "i1",
    "I16": "i2",
    "I32": "i4",
    "I64": "i8",
    "F16": "f2",
    "F32": "f4",
    "F64": "f8",
}

# A process starts with the peak of its parent, so a small one stands between.
PRINT_PEAK_KIB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def read_tensors(path):
    """The arrays of a safetensors file. numpy has no bf16, which comes back exactly as f32."""
    tensors = {}
    for name, stored in safetensors.deserialize(Path(path).read_bytes()):
        if stored["dtype"] == "BF16":
            flat = (np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16).view("f4")
        else:
            flat = np.frombuffer(stored["data"], STORED_TYPES[stored["dtype"]])
        tensors[name] = flat.reshape(stored["shape"])
    return tensors


def write_tensors(path, tensors):
    safetensors.numpy.save_file(
        {name: np.asarray(array, order="C") for name, array in tensors.items()}, path
    )
    return path


@dataclass
class Run:
    outputs: dict
    stats: dict
    stderr: str

    def __getitem__(self, name):
        return self.outputs[name]


class Meshwright:
    def __init__(self, program, folder, launcher=()):
        self.launcher = launcher
        self.program = program
        self.folder = folder
        self._numbers = itertools.count()

    def under(self, *launcher):
        """The same, started by these words."""
        other = copy.copy(self)
        other.launcher = launcher
        return other

    def processes(self, count):
        return self.under(MPIRUN, "-n", count)

    @property
    def runtime(self):
        """`meshwright-run`, which has one command."""
        other = copy.copy(self)
        other.program = self.program.with_name("meshwright-run")
        return other

    def compile(self, model, **options):
        path = self.path(".mwx")
        self("compile", model, o=path, **options)
        return path

    def path(self, suffix=""):
        """A name that nothing has yet, in the test's own folder."""
        return self.folder / f"{next(self._numbers)}{suffix}"

    def words(self, command, model, **options):
        """The command line, for a test that starts the process itself."""
        if isinstance(model, str) and "\n" in model:
            text, model = model, self.path(".mlir")
            model.write_text(text)
        words = [*self.launcher, self.program, command, model]
        if Path(self.program).name == "meshwright-run":
            words.remove(command)
        for name, value in options.items():
            if value is None or value is False:
                continue
            flag = ("-" if len(name) == 1 else "--") + name.replace("_", "-")
            if isinstance(value, list):
                words += [word for item in value for word in (flag, item)]
                continue
            words.append(flag)
            if isinstance(value, dict):
                words.append(write_tensors(self.path(".safetensors"), value))
            elif value is not True:
                words.append(value)
        return [str(word) for word in words]

    def __call__(self, command, model, *, status=0, **options):
        """Runs any command, which must exit with `status`. Gives its `stdout` and `stderr`."""
        words = self.words(command, model, **options)
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS
        )
        assert done.returncode == status, (
            f"{' '.join(words)}\nexited with {done.returncode}\n{done.stderr}{done.stdout[:2000]}"
        )
        return done

    def run(self, model, **options):
        outputs, stats = self.path(".safetensors"), self.path(".json")
        done = self("run", model, outputs=outputs, stats=stats, **options)
        return Run(read_tensors(outputs), json.loads(stats.read_text()), done.stderr)

    def check(self, model, **options):
        """The report of a check, which must pass unless `status=1`."""
        return json.loads(self("check", model, json=True, **options).stdout)

    def explain(self, model, **options):
        return json.loads(self("explain", model, json=True, **options).stdout)

    def plan(self, model, **options):
        return json.loads(self("plan", model, json=True, **options).stdout)

    def evaluate(self, model, **options):
        return json.loads(self("eval", model, json=True, **options).stdout)

    def machine(self, name):
        return json.loads(self("machine", name).stdout)

    def save_json(self, value):
        path = self.path(".json")
        path.write_text(json.dumps(value))
        return path

    def resident(self, model, **options):
        """The most bytes that a run has in memory at once, as the kernel counts them."""
        words = [sys.executable, "-ISc", PRINT_PEAK_KIB, *self.words("run", model, **options)]
        return 1024 * int(subprocess.check_output(words, timeout=TIMEOUT_SECONDS))

    def fails(self, command, model, *, match, status=2, **options):
        """Runs a command that must fail with a message in which the pattern `match` is found."""
        message = self(command, model, status=status, **options).stderr
        assert re.search(match, message, re.DOTALL), f"no {match!r} in: {message}"
        return message
