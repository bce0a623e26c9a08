"""The systems that Meshwright is compared with.

A peer is a function from a workload, its inputs and a number of threads to an `Execute`, or to None
if it has no such workload. It is imported only in its own process. To add one, write that function
in this folder, name it here, and list its packages in ../requirements.txt.
"""

from collections.abc import Callable, Mapping

from numpy.typing import ArrayLike

Execute = Callable[[], Mapping[str, ArrayLike]]
"""Does the work once. The outputs have the names and shapes that Meshwright gives them."""

PEERS = {
    "pytorch": "bench.peers.pytorch:eager",
    "torch.compile": "bench.peers.pytorch:compiled",
}
