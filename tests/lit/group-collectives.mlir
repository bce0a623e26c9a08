// RUN: meshwright-opt %s -mw-fuse -mw-group-collectives | FileCheck %s

mw.mesh [fsdp = 2, tp = 2]

!x = tensor<8x8xf32>
!tile = tensor<4x8xf32>
!large = tensor<1024x1024xf32>
!large_tile = tensor<512x1024xf32>

// CHECK-LABEL: @a_small_start_joins_an_earlier_one
// CHECK-NEXT: because "small" {mw.groups_with_next}
// CHECK-NEXT: because "large" :
func.func @a_small_start_joins_an_earlier_one(%a: !large_tile, %b: !tile) -> (!large, !x) {
  %large = mw.start "all-gather" <[fsdp]> %a from [1024, 1024] <[fsdp], []> to [1024, 1024] <[], []> because "large" : !large_tile -> <!large>
  %large_done = mw.wait %large : !mw.future<!large>
  %small = mw.start "all-gather" <[fsdp]> %b from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "small" : !tile -> <!x>
  %small_done = mw.wait %small : !mw.future<!x>
  return %large_done, %small_done : !large, !x
}

// CHECK-LABEL: @it_joins_a_later_one_whose_input_is_not_ready
// CHECK-NEXT: mw.map_kernel
// CHECK:      because "first" {mw.groups_with_next}
// CHECK-NEXT: because "second" :
func.func @it_joins_a_later_one_whose_input_is_not_ready(%a: !tile) -> (!x, !x) {
  %first = mw.start "all-gather" <[fsdp]> %a from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "first" : !tile -> <!x>
  %b = math.exp %a : !tile
  %second = mw.start "all-gather" <[fsdp]> %b from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "second" : !tile -> <!x>
  %first_done = mw.wait %first : !mw.future<!x>
  %second_done = mw.wait %second : !mw.future<!x>
  return %first_done, %second_done : !x, !x
}

// CHECK-LABEL: @no_kernel_waits_for_a_large_one_that_it_does_not_need
// CHECK-NOT: mw.groups_with_next
func.func @no_kernel_waits_for_a_large_one_that_it_does_not_need(%a: !tile, %b: !large_tile) -> (!x, !large) {
  %small = mw.start "all-gather" <[fsdp]> %a from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "small" : !tile -> <!x>
  %large = mw.start "all-gather" <[fsdp]> %b from [1024, 1024] <[fsdp], []> to [1024, 1024] <[], []> because "large" : !large_tile -> <!large>
  %small_done = mw.wait %small : !mw.future<!x>
  %c = math.exp %small_done : !x
  %large_done = mw.wait %large : !mw.future<!large>
  return %c, %large_done : !x, !large
}

// CHECK-LABEL: @other_axes_and_dependent_starts_stay_apart
// CHECK-NOT: mw.groups_with_next
func.func @other_axes_and_dependent_starts_stay_apart(%a: !tile) -> (!x, !x) {
  %first = mw.start "all-gather" <[fsdp]> %a from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "first" : !tile -> <!x>
  %across = mw.start "all-gather" <[tp]> %a from [8, 8] <[tp], []> to [8, 8] <[], []> because "across" : !tile -> <!x>
  %first_done = mw.wait %first : !mw.future<!x>
  %b = mw.einsum "ik,kj->ij" %a, %first_done : !tile, !x -> !tile
  %second = mw.start "all-gather" <[fsdp]> %b from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "second" : !tile -> <!x>
  %across_done = mw.wait %across : !mw.future<!x>
  %second_done = mw.wait %second : !mw.future<!x>
  return %across_done, %second_done : !x, !x
}
