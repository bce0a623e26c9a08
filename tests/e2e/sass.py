"""Counts the machine instructions of a cubin's kernels, as NVIDIA's disassembler prints them."""

import importlib.metadata
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

LABEL = re.compile(r"(\.L_x_\d+):")
INSTRUCTION = re.compile(r"\s+/\*\w+\*/\s+(?:@!?\w+\s+)?(\w+)(.*);")


@dataclass
class MachineCode:
    """Counts of opcodes. A loop's are all that it contains, whichever way its branches go."""

    whole: Counter
    loops: list

    @property
    def main_loop(self):
        """The smallest of the loops that have the most tensor core instructions."""
        return max(self.loops, key=lambda loop: (loop["HMMA"] + loop["HGMMA"], -loop.total()))


def read_kernel(listing):
    opcodes, labels, loops = [], {}, []
    for line in listing.splitlines():
        if label := LABEL.match(line):
            labels[label[1]] = len(opcodes)
        elif instruction := INSTRUCTION.match(line):
            opcodes.append(instruction[1])
            target = re.search(r"\.L_x_\d+", instruction[2])
            if instruction[1] == "BRA" and target and target[0] in labels:
                loops.append(Counter(opcodes[labels[target[0]] :]))
    return MachineCode(Counter(opcodes), loops)


def disassemble(cubin):
    """By the kernels' symbols."""
    package = importlib.metadata.distribution("nvidia-cuda-nvdisasm")
    program = next(file.locate() for file in package.files if file.name == "nvdisasm")
    listing = subprocess.check_output([program, "--print-code", cubin], text=True)
    kernels = (part.split(":", 1) for part in listing.split("\n.text.")[1:])
    return {symbol: read_kernel(code) for symbol, code in kernels}
