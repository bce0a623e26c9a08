"""Dependencies between the folders run one way, as their #include lines show."""

import re
import subprocess

import pytest
from command import ROOT

# The lowest first. A folder may include itself and the layers before its own.
LAYERS = [
    ["support"],
    ["sharding"],
    ["runtime"],
    ["machine"],
    ["ir"],
    ["frontends", "passes", "codegen"],
    ["compiler"],
    ["jobs", "reference"],
    ["tools", "python"],
]
LEVELS = {folder: level for level, layer in enumerate(LAYERS) for folder in layer}
ALLOWED = {
    ("jobs/", "reference/"),
    # The ONNX importer has the evaluator work out the shapes that a graph computes.
    ("frontends/onnx/", "reference/"),
    # So does `explain --inputs`, for the operands of a mask.
    ("compiler/MaskData", "reference/"),
}


def runs_the_wrong_way(source, header):
    own, other = source.split("/")[0], header.split("/")[0]
    if other in ("llvm", "mlir"):
        return LEVELS[own] < LEVELS["ir"]
    if other not in LEVELS or other == own:
        return False
    allowed = any(source.startswith(a) and header.startswith(b) for a, b in ALLOWED)
    return LEVELS[other] >= LEVELS[own] and not allowed


def test_no_include_runs_the_wrong_way():
    includes = [
        (str(path.relative_to(ROOT)), header)
        for folder in LEVELS
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".h", ".cpp")
        for header in re.findall(r'^#include ["<](.*)[">]', path.read_text(), re.MULTILINE)
    ]
    assert ("compiler/Lowering.h", "passes/Pipelines.h") in includes
    assert not [each for each in includes if runs_the_wrong_way(*each)]


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("compiler/Compile.h", "jobs/report/Text.h"),
        ("passes/fuse/Fuse.cpp", "codegen/Target.h"),
        ("runtime/Instance.h", "llvm/ADT/ArrayRef.h"),
    ],
)
def test_a_wrong_include_is_noticed(source, header):
    assert runs_the_wrong_way(source, header)


@pytest.mark.parametrize("path", ["bin/meshwright-run", "lib/libmeshwright-runtime.so"])
def test_the_runtime_links_no_llvm(programs, path):
    libraries = subprocess.check_output(["ldd", programs.parent / path], text=True)
    assert "libc.so" in libraries and not re.search("LLVM|MLIR", libraries)
