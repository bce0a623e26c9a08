"""Fills a folder with all that the stages need: the runtime, executables, and this package.

No tensor travels. Inputs and weights are drawn where the GPU is, and the CPU's executables run
there too, so the shapes that are timed can be checked.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.gpu.candidates import Entry, TilingSweep
from bench.gpu.cases import Case
from bench.gpu.harness import Packed
from bench.gpu.suite import SUITES, Suite

MOST_BYTES = 64 * 2**20
# Every machine has these, and they must match its loader.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+)\.so")
PROBES_INCLUDE = "HopperPtx", "Ptx", "Integers"
ENTRY_POINT = "import sys\n\nfrom bench.gpu.run import main\n\nsys.exit(main())\n"


class Packer:
    def __init__(self, packed: Packed, programs: Path, arch: str) -> None:
        self.packed, self.programs = packed, programs
        self.for_gpu = ["--target", "cuda", "--arch", arch]

    def copy_runtime(self) -> None:
        folder, program = self.packed.folder, self.programs / "meshwright-run"
        for name in "bin", "lib", "bench/gpu", "executables":
            (folder / name).mkdir(parents=True)
        shutil.copy(program, self.packed.runtime)
        needed = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", program], text=True))
        for library in [*map(Path, needed), *self.programs.glob("../lib/libmeshwright-mpi.so")]:
            if not SYSTEM_LIBRARIES.match(library.name):
                shutil.copy(library, folder / "lib")
        here = Path(__file__).parent
        headers = [here / f"../../codegen/cuda/device/{name}.cuh" for name in PROBES_INCLUDE]
        for source in [*here.glob("*.py"), *here.glob("*.cu"), *headers]:
            shutil.copy(source, folder / "bench/gpu")
        (folder / "bench/__init__.py").touch()
        (folder / "run.py").write_text(ENTRY_POINT)

    def compile(self, case: Case, path: Path, flags: list[str], table: object = None) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            words = [self.programs / "meshwright", "compile", *case.source(Path(scratch)), *flags]
            if table:
                (file := Path(scratch) / "tilings.json").write_text(json.dumps(table))
                words += ["--tilings", file]
            words += ["--threads", 1, "--no-cache", "-o", path]
            done = subprocess.run([*map(str, words)], stderr=subprocess.PIPE, text=True)
        if done.returncode and not (table and "of shared memory" in done.stderr):
            sys.exit(f"{path.name} does not compile:\n{done.stderr}")

    def compile_candidate(self, sweep: TilingSweep, number: int | None, tiling: Entry) -> None:
        table = tiling and {sweep.attention_pass: [sweep.entry(tiling)]}
        path = self.packed.candidate(sweep, number)
        self.compile(sweep.case, path, [*self.for_gpu, "--source-only"], table)

    def compile_all(self, suite: Suite) -> None:
        for_cpu = ["--arch", "x86-64-v3"] if platform.machine() == "x86_64" else []
        jobs: list[Callable[[], None]] = []
        for variant in suite.variants:
            flags = [*self.for_gpu, *variant.flags.split()]
            jobs.append(partial(self.compile, variant.case, self.packed.for_gpu(variant), flags))
        for case in dict.fromkeys(variant.case for variant in suite.variants):
            jobs.append(partial(self.compile, case, self.packed.for_cpu(case), for_cpu))
        for sweep in suite.sweeps:
            jobs.append(partial(self.compile_candidate, sweep, None, {}))
            jobs += [
                partial(self.compile_candidate, sweep, *c) for c in enumerate(sweep.candidates)
            ]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(lambda job: job(), jobs))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check pack", description=__doc__)
    parser.add_argument("folder", type=Path, help="new, empty, or packed before")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--size", choices=SUITES, default="full", help="small suits the simulator")
    options = parser.parse_args()
    folder = options.folder.resolve()
    if folder.exists() and any(folder.iterdir()) and not Packed(folder).description.exists():
        parser.error(f"{folder} has other files in it")

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        packed = Packed(Path(staging))
        packer = Packer(packed, Path(os.environ["MESHWRIGHT_BIN"]), options.arch)
        packer.copy_runtime()
        packer.compile_all(SUITES[options.size](options.arch))
        packed.description.write_text(json.dumps({"arch": options.arch, "size": options.size}))
        size = sum(file.stat().st_size for file in packed.folder.rglob("*"))
        if size > MOST_BYTES:
            sys.exit(f"the folder would have {size / 2**20:.1f} MiB, not under {MOST_BYTES >> 20}")
        # What an earlier pack left is replaced, and its results stay.
        for part in packed.folder.iterdir():
            if (folder / part.name).is_dir():
                shutil.rmtree(folder / part.name)
            part.replace(folder / part.name)
    print(f"{folder}: {size / 2**20:.1f} MiB", file=sys.stderr)


if __name__ == "__main__":
    main()
