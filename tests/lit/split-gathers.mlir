// RUN: meshwright-opt %s -mw-split-gathers | FileCheck %s

mw.mesh [tp = 2]

!x = tensor<1024x1024xf32>
!tile = tensor<512x1024xf32>
!narrow = tensor<1024x64xf32>
!wide = tensor<1024x4096xf32>

// CHECK-LABEL:   @an_mlp_overlaps_both_of_its_collectives
// CHECK-COUNT-2: mw.start "all-gather" {{.*}} tensor<256x1024xf32> -> <tensor<512x1024xf32>>
// CHECK:         mw.wait
// CHECK-NEXT:    mw.einsum {{.*}} -> tensor<512x4096xf32>
// CHECK-NEXT:    math.tanh
// CHECK-NEXT:    mw.einsum
// CHECK-NEXT:    mw.start "reduce-scatter" {{.*}} -> <tensor<256x1024xf32>>
// CHECK-NEXT:    mw.wait
// CHECK-NEXT:    mw.einsum
// CHECK:         mw.start "reduce-scatter"
// CHECK-COUNT-2: mw.wait
// CHECK-NOT:     mw.einsum
func.func @an_mlp_overlaps_both_of_its_collectives(%tile: !tile, %w: !wide) -> !tile {
  %arrival = mw.start "all-gather" <[tp]> %tile from [1024, 1024] <[tp], []> to [1024, 1024] <[], []> because "" : !tile -> <!x>
  %x = mw.wait %arrival : !mw.future<!x>
  %up = mw.einsum "te,ef->tf" %x, %w {mw.token_dims = array<i64: 0>} : !x, !wide -> !wide
  %active = math.tanh %up : !wide
  %terms = mw.einsum "tf,ef->te" %active, %w : !wide, !wide -> !x
  %sum = mw.start "reduce-scatter" <[tp]> %terms from [1024, 1024] <[], [] partial sum [tp]> to [1024, 1024] <[tp], []> because "" : !x -> <!tile>
  %y = mw.wait %sum : !mw.future<!tile>
  return %y : !tile
}

// CHECK-LABEL:   @what_is_needed_whole_is_joined_by_device
// CHECK-COUNT-2: mw.einsum {{.*}} -> tensor<512x64xf32>
// CHECK:         arith.select {{.*}} tensor<2x512x64xf32>
// CHECK-NEXT:    mw.reshape {{.*}} -> tensor<1024x64xf32>
// CHECK-NEXT:    math.tanh
func.func @what_is_needed_whole_is_joined_by_device(%tile: !tile, %w: !narrow) -> !narrow {
  %arrival = mw.start "all-gather" <[tp]> %tile from [1024, 1024] <[tp], []> to [1024, 1024] <[], []> because "" : !tile -> <!x>
  %x = mw.wait %arrival : !mw.future<!x>
  %y = mw.einsum "te,ef->tf" %x, %w {mw.token_dims = array<i64: 0>} : !x, !narrow -> !narrow
  %z = math.tanh %y : !narrow
  return %z : !narrow
}

// CHECK-LABEL: @a_copy_that_costs_more_than_it_hides_is_not_made
// CHECK:     mw.start
// CHECK-NOT: mw.start
func.func @a_copy_that_costs_more_than_it_hides_is_not_made(%tile: !tile, %w: !narrow) -> (!narrow, !x) {
  %arrival = mw.start "all-gather" <[tp]> %tile from [1024, 1024] <[tp], []> to [1024, 1024] <[], []> because "" : !tile -> <!x>
  %x = mw.wait %arrival : !mw.future<!x>
  %y = mw.einsum "te,ef->tf" %x, %w {mw.token_dims = array<i64: 0>} : !x, !narrow -> !narrow
  return %y, %x : !narrow, !x
}

// CHECK-LABEL: @a_weight_stays_whole
// CHECK:     mw.start
// CHECK-NOT: mw.start
func.func @a_weight_stays_whole(%tile: !tile, %tokens: !narrow) -> !narrow {
  %arrival = mw.start "all-gather" <[tp]> %tile from [1024, 1024] <[tp], []> to [1024, 1024] <[], []> because "" : !tile -> <!x>
  %w = mw.wait %arrival : !mw.future<!x>
  %y = mw.einsum "fe,et->ft" %w, %tokens {mw.token_dims = array<i64: 1>} : !x, !narrow -> !narrow
  return %y : !narrow
}
