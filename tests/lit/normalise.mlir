// RUN: meshwright-opt %s -mw-normalise | FileCheck %s

!x = tensor<4x6xf32>
!q = tensor<1x8x6x4xf32>
!k = tensor<1x8x2x4xf32>

// CHECK-LABEL: @softmax_becomes_reductions_in_f32
// CHECK:     %[[WIDE:.*]] = arith.extf %arg0
// CHECK:     mw.reduce max %[[WIDE]] [1]
// CHECK:     %[[EXP:.*]] = math.exp
// CHECK:     mw.reduce sum %[[EXP]] [1]
// CHECK:     arith.divf %[[EXP]]
// CHECK:     arith.truncf
func.func @softmax_becomes_reductions_in_f32(%x: tensor<4x6xbf16>) -> tensor<4x6xbf16> {
  %p = mw.softmax %x along 1 : tensor<4x6xbf16>
  return %p : tensor<4x6xbf16>
}

// CHECK-LABEL: @concat_becomes_pads
// CHECK: %[[FIRST:.*]] = mw.pad %arg0 [0, 0]
// CHECK: %[[SECOND:.*]] = mw.pad %arg1 [4, 0]
// CHECK: arith.select %{{.*}}, %[[FIRST]], %[[SECOND]]
func.func @concat_becomes_pads(%x: !x, %y: !x) -> tensor<8x6xf32> {
  %z = mw.concat %x, %y along 0 : !x, !x -> tensor<8x6xf32>
  return %z : tensor<8x6xf32>
}

// CHECK-LABEL: @cumsum_runs_along_the_last_dimension
// CHECK: %[[TRANSPOSED:.*]] = mw.transpose %arg0 [1, 0]
// CHECK: %[[SUMS:.*]] = mw.cumsum %[[TRANSPOSED]] along 1
// CHECK: mw.transpose %[[SUMS]] [1, 0]
func.func @cumsum_runs_along_the_last_dimension(%x: !x) -> !x {
  %y = mw.cumsum %x along 0 : !x
  return %y : !x
}

// CHECK-LABEL: @each_use_gets_its_own_splat
// CHECK: %[[ONE:.*]] = arith.constant dense<2.0
// CHECK: arith.mulf %arg0, %[[ONE]]
// CHECK: %[[OTHER:.*]] = arith.constant dense<2.0
// CHECK: arith.mulf %arg1, %[[OTHER]]
func.func @each_use_gets_its_own_splat(%x: !x, %y: !x) -> (!x, !x) {
  %two = arith.constant dense<2.0> : !x
  %a = arith.mulf %x, %two : !x
  %b = arith.mulf %y, %two : !x
  return %a, %b : !x, !x
}

// CHECK-LABEL: @repeated_and_unused_ops_go
// CHECK-NEXT: %[[Y:.*]] = math.exp %arg0
// CHECK-NEXT: return %[[Y]], %[[Y]]
func.func @repeated_and_unused_ops_go(%x: !x) -> (!x, !x) {
  %a = math.exp %x : !x
  %b = math.exp %x : !x
  %unused = math.log %a : !x
  return %a, %b : !x, !x
}

// CHECK-LABEL: @attention_gets_its_groups_and_its_scale
// CHECK: %[[Q:.*]] = mw.reshape %arg0 : {{.*}} -> tensor<1x8x2x3x4xf32>
// CHECK: mw.attention %[[Q]], %arg1, %arg1 scale 5.000000e-01 :
func.func @attention_gets_its_groups_and_its_scale(%q: !q, %k: !k) -> !q {
  %o = mw.attention %q, %k, %k : !q, !k, !k -> !q
  return %o : !q
}

// CHECK-LABEL: @clauses_become_regions
// CHECK:      mw.attention {{.*}} scale 5.000000e-01 with(%arg2 "bk" : tensor<1x8xi1>) score(
// CHECK:        math.tanh
// CHECK:      } mask(%[[REAL:.*]]: i1) {
// CHECK-DAG:    mw.position query
// CHECK-DAG:    mw.position key
// CHECK-DAG:    arith.andi {{.*}}%[[REAL]]
func.func @clauses_become_regions(%q: !q, %k: !k, %real: tensor<1x8xi1>) -> !q {
  %o = mw.attention %q, %k, %k causal softcap 30.0 padding(%real : tensor<1x8xi1>) : !q, !k, !k -> !q
  return %o : !q
}

// CHECK-LABEL: @a_loop_that_counts_becomes_a_scan
// CHECK: mw.scan 5 carry(%{{[a-z0-9]*}} = %arg0 : tensor<4x6xf32>) {
func.func @a_loop_that_counts_becomes_a_scan(%x: !x) -> !x {
  %true = arith.constant dense<true> : tensor<i1>
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %five = arith.constant dense<5> : tensor<i32>
  %last:3 = mw.while carry(%again = %true : tensor<i1>, %i = %zero : tensor<i32>, %y = %x : !x) {
    %next = arith.addi %i, %one : tensor<i32>
    %more = arith.cmpi slt, %next, %five : tensor<i32>
    %z = math.sin %y : !x
    mw.yield %more, %next, %z : tensor<i1>, tensor<i32>, !x
  }
  return %last#2 : !x
}

// CHECK-LABEL: @nothing_is_merged_across_a_barrier
// CHECK-COUNT-2: math.exp
func.func @nothing_is_merged_across_a_barrier(%x: !x) -> (!x, !x) {
  %a = math.exp %x : !x
  %same = mw.barrier %x : !x
  %b = math.exp %same : !x
  return %a, %b : !x, !x
}

// CHECK-LABEL: @an_op_with_its_own_derivative_stays_whole_for_a_gradient
// CHECK: mw.logistic
func.func @an_op_with_its_own_derivative_stays_whole_for_a_gradient(%x: tensor<f32>) -> tensor<f32> {
  %y = mw.logistic %x : tensor<f32>
  %dx = mw.gradient %y by %x : tensor<f32> by tensor<f32> -> tensor<f32>
  return %dx : tensor<f32>
}

// CHECK-LABEL: @and_is_decomposed_otherwise
// CHECK-NOT: mw.softplus
// CHECK:     math.log1p
func.func @and_is_decomposed_otherwise(%x: !x) -> !x {
  %y = mw.softplus %x : !x
  return %y : !x
}
