// RUN: meshwright-opt %s -mw-split-sums=least-bytes=64 | FileCheck %s

mw.mesh [tp = 2]

!x = tensor<8x8xf32>
!tile = tensor<4x8xf32>

// CHECK-LABEL: @each_part_sets_off_before_the_next_is_computed
// CHECK:       mw.einsum {{.*}} -> tensor<8x4xf32>
// CHECK-NEXT:  mw.start "reduce-scatter"
// CHECK:       mw.einsum {{.*}} -> tensor<8x4xf32>
// CHECK-NEXT:  mw.start "reduce-scatter"
// CHECK-COUNT-2: mw.wait
func.func @each_part_sets_off_before_the_next_is_computed(%x: !x) -> !tile {
  %terms = mw.einsum "ik,kj->ij" %x, %x : !x, !x -> !x
  %future = mw.start "reduce-scatter" <[tp]> %terms from [8, 8] <[], [] partial sum [tp]> to [8, 8] <[tp], []> because "" : !x -> <!tile>
  %y = mw.wait %future : !mw.future<!tile>
  return %y : !tile
}
