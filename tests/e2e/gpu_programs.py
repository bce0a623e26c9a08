"""A small program whose collectives are known, and what the simulator counted of a run."""

import re

# A matmul before and after an all-reduce over `a`, then a gather along the last dimension.
LAYER = """!x = tensor<8x16xf32>
!w = tensor<16x16xf32>
func.func @main(%x: !x {mw.sharding = #mw.sharding<[], [a]>},
                %u: !w {mw.sharding = #mw.sharding<[a], []>},
                %v: !w {mw.sharding = #mw.sharding<[], [a]>}) -> !x {
  %partial = mw.einsum "te,ef->tf" %x, %u : !x, !w -> !x
  %h = mw.constrain %partial to <[], []> : !x
  %columns = mw.einsum "tf,fe->te" %h, %v : !x, !w -> !x
  %sharded = mw.constrain %columns to <[], [a]> : !x
  %y = mw.constrain %sharded to <[], []> : !x
  return %y : !x
}"""


def simulated_gpus(stderr):
    """The launches and the peak bytes of each GPU, as the simulator counted them."""
    found = re.findall(r"GPU (\d+) has had (\d+) launches and a peak of (\d+) bytes", stderr)
    return {int(gpu): (int(launches), int(peak)) for gpu, launches, peak in found}
