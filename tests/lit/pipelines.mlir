// RUN: meshwright-opt %s -mw-flatten-pipeline | FileCheck %s --check-prefix=FLAT
// RUN: meshwright-opt %s -mw-flatten-pipeline -mw-normalise-pipeline -mw-differentiate-pipeline \
// RUN:   -mw-shard-pipeline | FileCheck %s --check-prefix=SHARDED
// RUN: meshwright-opt %s -mw-lower-pipeline=attention=ring | FileCheck %s --check-prefix=RING
// RUN: meshwright-opt %s -mw-lower-pipeline="attention=all-gather remat=full machine=h100" \
// RUN:   | FileCheck %s --check-prefix=GATHER --implicit-check-not=permute

// The whole is its parts.
// RUN: meshwright-opt %s -mw-lower-pipeline > %t
// RUN: meshwright-opt %s -mw-flatten-pipeline -mw-normalise-pipeline -mw-differentiate-pipeline \
// RUN:   -mw-shard-pipeline -mw-device-pipeline | diff - %t

// RUN: meshwright-opt %s -mw-lower-pipeline --mlir-print-ir-after=mw-propagate -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=AFTER

// RUN: meshwright-opt %s -mw-lower-pipeline="remat=mlp block=8 token-block=4" --dump-pass-pipeline \
// RUN:   -o /dev/null 2>&1 | FileCheck %s --check-prefix=OPTIONS --implicit-check-not=mw-split-sums
// RUN: meshwright-opt %s -mw-lower-pipeline=machine=h100 --dump-pass-pipeline -o /dev/null 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LINKS

// RUN: not meshwright-opt %s -mw-lower-pipeline=attention=rung 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not meshwright-opt %s -mw-lower-pipeline=remat=rung 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not meshwright-opt %s -mw-lower-pipeline=machine=rung 2>&1 | FileCheck %s --check-prefix=BAD

// FLAT:     @main({{.*}} attributes {mw.rewritten_attentions = 1 : i64}
// FLAT-NOT: call
// FLAT:     mw.attention

// SHARDED: @main(%{{.*}}: tensor<1x64x2x8xf32, {{.*}}[sp]

// RING: @main(%{{.*}}: tensor<1x32x2x8xf32>
// RING: mw.start "permute"

// GATHER: mw.start "all-gather"

// AFTER:     IR Dump After Propagate
// AFTER:     mw.found
// AFTER-NOT: IR Dump

// OPTIONS: mw-differentiate{remat=mlp}
// OPTIONS: mw-choose-attention{block=8 form=auto}
// OPTIONS: mw-block-tokens{tokens=4}

// LINKS: mw-split-gathers
// LINKS: mw-split-sums
// LINKS: mw-allow-for-links

// BAD: 'rung'

mw.mesh [sp = 2]

!x = tensor<1x64x2x8xf32>
!s = tensor<1x2x64x64xf32>

func.func private @attend(%x: !x) -> !x {
  %s = mw.einsum "bqhd,bkhd->bhqk" %x, %x : !x, !x -> !s
  %p = mw.softmax %s along 3 : !s
  %o = mw.einsum "bhqk,bkhd->bqhd" %p, %x : !s, !x -> !x
  return %o : !x
}

func.func @main(%x: !x {mw.axes = #mw.axes<batch, length, heads, kv>}) -> !x {
  %o = call @attend(%x) : (!x) -> !x
  return %o : !x
}
