// RUN: meshwright-opt %s -mw-propagate -mw-insert-reshards -mw-verify-shardings | FileCheck %s

mw.mesh [fsdp = 2, tp = 2]

!x = tensor<8x8xf32>
#rows = #mw.sharding<[tp], []>
#columns = #mw.sharding<[], [tp]>

// CHECK-LABEL: @agreeing_shardings_move_nothing
// CHECK-NEXT: math.exp %arg0 : tensor<8x8xf32, #mw.sharding<[tp], []>>
// CHECK-NEXT: return
func.func @agreeing_shardings_move_nothing(%x: !x {mw.sharding = #rows}) -> !x {
  %y = math.exp %x : !x
  %z = mw.constrain %y to <[tp], []> : !x
  return %z : !x
}

// CHECK-LABEL: @the_smaller_operand_moves
// CHECK-NEXT: %[[W:.*]] = mw.reshard %arg1 because "embed is on [fsdp] (rule embed -> fsdp on arg1){{.*}}batch
// CHECK-NEXT: mw.einsum "be,em->bm" %arg0, %[[W]]
func.func @the_smaller_operand_moves(%x: tensor<64x8xf32> {mw.axes = #mw.axes<batch, embed>},
                                     %w: !x {mw.axes = #mw.axes<embed, _>}) -> tensor<64x8xf32> {
  %y = mw.einsum "be,em->bm" %x, %w : tensor<64x8xf32>, !x -> tensor<64x8xf32>
  return %y : tensor<64x8xf32>
}

// CHECK-LABEL: @partial_sums_are_added_before_they_are_reduced
// CHECK-NOT:  mw.reshard
// CHECK:      %[[SUM:.*]] = arith.addf {{.*}} partial sum [tp]>>
// CHECK-NEXT: %[[WHOLE:.*]] = mw.reshard %[[SUM]]
// CHECK-NEXT: math.exp %[[WHOLE]]
func.func @partial_sums_are_added_before_they_are_reduced(%x: !x {mw.sharding = #columns},
                                                          %v: !x, %w: !x) -> !x {
  %a = mw.einsum "ik,kj->ij" %x, %v : !x, !x -> !x
  %b = mw.einsum "ik,kj->ij" %x, %w : !x, !x -> !x
  %sum = arith.addf %a, %b : !x
  %y = math.exp %sum : !x
  return %y : !x
}

// CHECK-LABEL: @a_result_is_never_partial
// CHECK-NEXT: %[[MAX:.*]] = mw.reduce max {{.*}} partial max [tp]>>
// CHECK-NEXT: %[[WHOLE:.*]] = mw.reshard %[[MAX]]
// CHECK-NEXT: return %[[WHOLE]]
func.func @a_result_is_never_partial(%x: !x {mw.sharding = #rows}) -> tensor<8xf32> {
  %max = mw.reduce max %x [0] : !x -> tensor<8xf32>
  return %max : tensor<8xf32>
}

// CHECK-LABEL: @an_iota_is_made_again_instead_of_moved
// CHECK-NOT: mw.reshard
// CHECK-DAG: mw.iota 0 : tensor<8x8xf32, #mw.sharding<[tp], []>>
// CHECK-DAG: mw.iota 0 : tensor<8x8xf32, #mw.sharding<[], [tp]>>
// CHECK-NOT: mw.reshard
// CHECK:     return
func.func @an_iota_is_made_again_instead_of_moved() -> (!x, !x) {
  %i = mw.iota 0 : !x
  %a = mw.constrain %i to <[tp], []> : !x
  %b = mw.constrain %i to <[], [tp]> : !x
  return %a, %b : !x, !x
}

// CHECK-LABEL: @what_a_loop_uses_from_outside_moves_once
// CHECK-NEXT: mw.reshard %arg1
// CHECK-NEXT: mw.scan
// CHECK-NOT:  mw.reshard
func.func @what_a_loop_uses_from_outside_moves_once(%first: !x {mw.sharding = #rows},
                                                    %w: !x {mw.sharding = #columns}) -> !x {
  %last = mw.scan 3 carry(%x = %first : !x) {
    %moved = mw.constrain %w to <[tp], []> : !x
    %y = arith.mulf %x, %moved : !x
    mw.yield %y : !x
  }
  return %last : !x
}
