// RUN: meshwright-opt %s -mw-split-sums | FileCheck %s

mw.mesh [tp = 2]

!x = tensor<1024x1024xf32>
!tile = tensor<512x1024xf32>

// CHECK-LABEL: @each_part_starts_before_the_next_is_computed
// CHECK:       mw.einsum {{.*}} -> tensor<1024x512xf32>
// CHECK-NEXT:  mw.start "reduce-scatter"
// CHECK:       mw.einsum {{.*}} -> tensor<1024x512xf32>
// CHECK-NEXT:  mw.start "reduce-scatter"
// CHECK-COUNT-2: mw.wait
func.func @each_part_starts_before_the_next_is_computed(%x: !x) -> !tile {
  %terms = mw.einsum "ik,kj->ij" %x, %x : !x, !x -> !x
  %future = mw.start "reduce-scatter" <[tp]> %terms from [1024, 1024] <[], [] partial sum [tp]> to [1024, 1024] <[tp], []> because "" : !x -> <!tile>
  %y = mw.wait %future : !mw.future<!tile>
  return %y : !tile
}

// CHECK-LABEL: @a_sum_that_is_hidden_stays_whole
// CHECK:     mw.start
// CHECK-NOT: mw.start
func.func @a_sum_that_is_hidden_stays_whole(%x: !x) -> (!tile, !x) {
  %terms = mw.einsum "ik,kj->ij" %x, %x : !x, !x -> !x
  %future = mw.start "reduce-scatter" <[tp]> %terms from [1024, 1024] <[], [] partial sum [tp]> to [1024, 1024] <[tp], []> because "" : !x -> <!tile>
  %other = mw.einsum "ki,kj->ij" %x, %x : !x, !x -> !x
  %y = mw.wait %future : !mw.future<!tile>
  return %y, %other : !tile, !x
}
