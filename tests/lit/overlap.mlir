// RUN: meshwright-opt %s -mw-fuse -mw-overlap | FileCheck %s

mw.mesh [fsdp = 2]

!x = tensor<8x8xf32>
!tile = tensor<4x8xf32>

// CHECK-LABEL: @a_start_passes_one_matmul_and_no_more
// CHECK: mw.matmul_kernel
// CHECK: mw.start
// CHECK: mw.matmul_kernel
// CHECK: mw.wait
// CHECK: mw.matmul_kernel
func.func @a_start_passes_one_matmul_and_no_more(%x: !x, %tile: !tile) -> !x {
  %a = mw.einsum "ik,kj->ij" %x, %x : !x, !x -> !x
  %b = mw.einsum "ik,kj->ij" %a, %x : !x, !x -> !x
  %future = mw.start "all-gather" <[fsdp]> %tile from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "" : !tile -> <!x>
  %w = mw.wait %future : !mw.future<!x>
  %c = mw.einsum "ik,kj->ij" %b, %w : !x, !x -> !x
  return %c : !x
}

// CHECK-LABEL: @a_start_stays_after_its_input_and_a_wait_sinks_to_its_use
// CHECK:      %[[TILE:.*]] = mw.matmul_kernel
// CHECK:      mw.start {{.*}} %[[TILE]] from
// CHECK:      mw.map_kernel
// CHECK:      mw.wait
// CHECK-NEXT: return
func.func @a_start_stays_after_its_input_and_a_wait_sinks_to_its_use(%x: !x, %rows: !tile) -> (!x, !x) {
  %tile = mw.einsum "ik,kj->ij" %rows, %x : !tile, !x -> !tile
  %future = mw.start "all-gather" <[fsdp]> %tile from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "" : !tile -> <!x>
  %whole = mw.wait %future : !mw.future<!x>
  %other = math.exp %x : !x
  return %whole, %other : !x, !x
}

// CHECK-LABEL: @a_gather_passes_a_sum_that_is_needed_later
// CHECK: mw.start "all-gather"
// CHECK: mw.start "reduce-scatter"
func.func @a_gather_passes_a_sum_that_is_needed_later(%x: !x, %tile: !tile) -> (!x, !tile) {
  %terms = mw.einsum "ki,kj->ij" %x, %x : !x, !x -> !x
  %sum = mw.start "reduce-scatter" <[fsdp]> %terms from [8, 8] <[], [] partial sum [fsdp]> to [8, 8] <[fsdp], []> because "" : !x -> <!tile>
  %gradient = mw.wait %sum : !mw.future<!tile>
  %future = mw.start "all-gather" <[fsdp]> %tile from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "" : !tile -> <!x>
  %w = mw.wait %future : !mw.future<!x>
  %y = mw.einsum "ik,jk->ij" %x, %w : !x, !x -> !x
  return %y, %gradient : !x, !tile
}

// CHECK-LABEL: @a_weights_gradient_fills_the_gap_before_a_wait
// CHECK: mw.start
// CHECK: mw.matmul_kernel
// CHECK: mw.wait
func.func @a_weights_gradient_fills_the_gap_before_a_wait(%x: !x, %rows: !tile) -> (!x, !x) {
  %dw = mw.einsum "ki,kj->ij" %x, %x {mw.phase = "gradient"} : !x, !x -> !x
  %tile = math.exp %rows : !tile
  %future = mw.start "all-gather" <[fsdp]> %tile from [8, 8] <[fsdp], []> to [8, 8] <[], []> because "" : !tile -> <!x>
  %whole = mw.wait %future : !mw.future<!x>
  %y = math.sin %whole : !x
  return %dw, %y : !x, !x
}
