// RUN: meshwright-opt %s -mw-fuse | FileCheck %s

!x = tensor<4x8xf32>

// CHECK-LABEL: @elementwise_work_joins_a_reduction
// CHECK-NEXT: mw.map_kernel [4, 8] reduce sum 1
// CHECK-NEXT:   mw.load %arg0 <[8, 1]>
// CHECK-NEXT:   math.exp
// CHECK-NOT:  _kernel
func.func @elementwise_work_joins_a_reduction(%x: !x) -> tensor<4xf32> {
  %y = math.exp %x : !x
  %sum = mw.reduce sum %y [1] : !x -> tensor<4xf32>
  return %sum : tensor<4xf32>
}

// CHECK-LABEL: @views_become_strides
// CHECK-NEXT: mw.map_kernel [4, 8]
// CHECK-NEXT:   mw.load %arg0 <[1, 4]>
// CHECK-NEXT:   mw.load %arg1 <[0, -1] + 9>
// CHECK-NOT:  _kernel
func.func @views_become_strides(%x: tensor<8x4xf32>, %bias: tensor<10xf32>) -> !x {
  %transposed = mw.transpose %x [1, 0] : tensor<8x4xf32> -> !x
  %part = mw.slice %bias [2] : tensor<10xf32> -> tensor<8xf32>
  %reversed = mw.reverse %part [0] : tensor<8xf32>
  %rows = mw.broadcast %reversed [1] : tensor<8xf32> -> !x
  %y = arith.addf %transposed, %rows : !x
  return %y : !x
}

// CHECK-LABEL: @elementwise_work_joins_the_matmul_that_feeds_it
// CHECK-NEXT: mw.matmul_kernel [4, 8, 8] contract 1
// CHECK-NEXT: ^bb0(%[[SUM:.*]]: f32):
// CHECK-NEXT:   math.tanh %[[SUM]]
// CHECK-NOT:  _kernel
func.func @elementwise_work_joins_the_matmul_that_feeds_it(%x: !x, %w: tensor<8x8xf32>) -> !x {
  %y = mw.einsum "ik,kj->ij" %x, %w : !x, tensor<8x8xf32> -> !x
  %z = math.tanh %y : !x
  return %z : !x
}

// CHECK-LABEL: @what_a_broadcast_repeats_is_computed_once
// CHECK-NEXT: %[[EXP:.*]] = mw.map_kernel [8]
// CHECK:      mw.map_kernel [4, 8]
// CHECK:        mw.load %[[EXP]] <[0, 1]>
func.func @what_a_broadcast_repeats_is_computed_once(%x: !x, %gain: tensor<8xf32>) -> !x {
  %exp = math.exp %gain : tensor<8xf32>
  %rows = mw.broadcast %exp [1] : tensor<8xf32> -> !x
  %y = arith.mulf %x, %rows : !x
  return %y : !x
}

// CHECK-LABEL: @a_reshape_needs_no_kernel
// CHECK-NEXT: mw.reshape %arg0
// CHECK-NEXT: return
func.func @a_reshape_needs_no_kernel(%x: !x) -> tensor<32xf32> {
  %y = mw.reshape %x : !x -> tensor<32xf32>
  return %y : tensor<32xf32>
}

// CHECK-LABEL: @nothing_fuses_across_a_barrier
// CHECK:     %[[EXP:.*]] = mw.map_kernel
// CHECK-NOT: mw.barrier
// CHECK:     mw.load %[[EXP]]
func.func @nothing_fuses_across_a_barrier(%x: !x) -> !x {
  %exp = math.exp %x : !x
  %same = mw.barrier %exp : !x
  %y = math.sin %same : !x
  return %y : !x
}

// CHECK-LABEL: @a_cheap_value_is_recomputed_by_each_kernel
// CHECK-NEXT: mw.map_kernel [4, 8] reduce sum 1
// CHECK:        math.exp
// CHECK:      mw.map_kernel [4, 8] reduce max 1
// CHECK:        math.exp
// CHECK-NOT:  _kernel
func.func @a_cheap_value_is_recomputed_by_each_kernel(%x: !x) -> (tensor<4xf32>, tensor<4xf32>) {
  %y = math.exp %x : !x
  %sum = mw.reduce sum %y [1] : !x -> tensor<4xf32>
  %max = mw.reduce max %y [1] : !x -> tensor<4xf32>
  return %sum, %max : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @a_value_that_is_smaller_than_its_inputs_is_stored
// CHECK-COUNT-1: arith.mulf
// CHECK-NOT:     arith.mulf
func.func @a_value_that_is_smaller_than_its_inputs_is_stored(%a: !x, %b: !x) -> (tensor<4xf32>, tensor<4xf32>) {
  %y = arith.mulf %a, %b : !x
  %sum = mw.reduce sum %y [1] : !x -> tensor<4xf32>
  %max = mw.reduce max %y [1] : !x -> tensor<4xf32>
  return %sum, %max : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @a_call_of_the_library_is_not_repeated
// CHECK-COUNT-1: math.sin
// CHECK-NOT:     math.sin
func.func @a_call_of_the_library_is_not_repeated(%x: !x) -> (tensor<4xf32>, tensor<4xf32>) {
  %y = math.sin %x : !x
  %sum = mw.reduce sum %y [1] : !x -> tensor<4xf32>
  %max = mw.reduce max %y [1] : !x -> tensor<4xf32>
  return %sum, %max : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @each_matmul_adds_its_own_term
// CHECK-NEXT: %[[FIRST:.*]] = mw.matmul_kernel
// CHECK:      %[[TWO:.*]] = mw.matmul_kernel
// CHECK:        mw.load %[[FIRST]]
// CHECK:      mw.matmul_kernel
// CHECK:        mw.load %[[TWO]]
// CHECK-NOT:  _kernel
func.func @each_matmul_adds_its_own_term(%a: !x, %b: !x, %c: !x, %w: tensor<8x8xf32>) -> !x {
  %0 = mw.einsum "ik,kj->ij" %a, %w : !x, tensor<8x8xf32> -> !x
  %1 = mw.einsum "ik,kj->ij" %b, %w : !x, tensor<8x8xf32> -> !x
  %two = arith.addf %0, %1 : !x
  %2 = mw.einsum "ik,kj->ij" %c, %w : !x, tensor<8x8xf32> -> !x
  %three = arith.addf %two, %2 : !x
  return %three : !x
}
