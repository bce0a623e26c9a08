// RUN: meshwright-opt %s -split-input-file -verify-diagnostics -mw-recognise-attention | FileCheck %s

!x = tensor<2x3x8x4xf32>
!s = tensor<2x3x8x8xf32>

// CHECK-LABEL: @scales_become_the_scale
// CHECK:     %[[T:.*]] = mw.transpose %arg0 [0, 2, 1, 3]
// CHECK:     %[[Q:.*]] = mw.reshape %[[T]] {{.*}} -> tensor<2x8x3x1x4xf32>
// CHECK:     mw.attention %[[Q]], %{{.*}}, %{{.*}} scale 1.250000e-01 :
// CHECK-NOT: mw.einsum
func.func @scales_become_the_scale(%q: !x, %k: !x, %v: !x) -> !x {
  %half = arith.constant dense<0.5> : !x
  %four = arith.constant dense<4.0> : !s
  %halved = arith.mulf %half, %q : !x
  %products = mw.einsum "bhqd,bhkd->bhqk" %halved, %k : !x, !x -> !s
  %s = arith.divf %products, %four : !s
  %p = mw.softmax %s along 3 : !s
  %o = mw.einsum "bhqk,bhke->bhqe" %p, %v : !s, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @names_move_to_the_operands
// CHECK: %[[Q:.*]] = mw.constrain %{{.*}} <batch, length, heads, _, _>
// CHECK: mw.attention %[[Q]]
func.func @names_move_to_the_operands(%q: !x, %k: !x, %v: !x) -> !x {
  %products = mw.einsum "bhqd,bhkd->bhqk" %q, %k : !x, !x -> !s
  %s = mw.constrain %products <batch, heads, length, _> : !s
  %p = mw.softmax %s along 3 : !s
  %o = mw.einsum "bhqk,bhke->bhqe" %p, %v : !s, !x -> !x
  return %o : !x
}

// -----

!x = tensor<3x4xf32>
!s = tensor<3x3xf32>
!m = tensor<3x3xi1>

// CHECK-LABEL: @by_hand_with_the_division_last
// CHECK-NOT: math.exp
// CHECK:     mw.attention {{.*}} scale 1.000000e+00 :
// CHECK-NOT: arith.divf
func.func @by_hand_with_the_division_last(%q: !x, %k: !x, %v: !x) -> !x {
  %s = mw.einsum "kd,qd->kq" %k, %q : !x, !x -> !s
  %max = mw.reduce max %s [0] : !s -> tensor<3xf32>
  %maxes = mw.broadcast %max [1] : tensor<3xf32> -> !s
  %shifted = arith.subf %s, %maxes : !s
  %e = math.exp %shifted : !s
  %sum = mw.reduce sum %e [0] : !s -> tensor<3xf32>
  %sums = mw.broadcast %sum [0] : tensor<3xf32> -> !x
  %u = mw.einsum "ke,kq->qe" %v, %e : !x, !s -> !x
  %o = arith.divf %u, %sums : !x
  return %o : !x
}

// Every row sees its own key, so nothing is left to fix.
// CHECK-LABEL: @constant_triangle_in_a_scan
// CHECK-NOT: xi1>
// CHECK:     mw.scan
// CHECK:     mw.attention {{.*}} causal :
// CHECK-NOT: arith.select
func.func @constant_triangle_in_a_scan(%first: !x) -> !x {
  %sees = arith.constant dense<[[1, 0, 0], [1, 1, 0], [1, 1, 1]]> : !m
  %fill = arith.constant dense<-1.0e30> : !s
  %last = mw.scan 2 carry(%x = %first : !x) {
    %products = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
    %s = arith.select %sees, %products, %fill : !m, !s
    %p = mw.softmax %s along 1 : !s
    %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
    mw.yield %o : !x
  }
  return %last : !x
}

// CHECK-LABEL: @a_mild_fill_stays_in_the_score
// CHECK-NOT: tensor<3x3x
// CHECK:     mw.attention {{.*}} score(
// CHECK-DAG:   mw.position query
// CHECK-DAG:   mw.position key
// CHECK:       arith.select
// CHECK-NOT: mask(
func.func @a_mild_fill_stays_in_the_score(%x: !x) -> !x {
  %i = mw.iota 0 : tensor<3x3xi32>
  %j = mw.iota 1 : tensor<3x3xi32>
  %sees = arith.cmpi sge, %i, %j : tensor<3x3xi32>
  %fill = arith.constant dense<-1.0e4> : !s
  %products = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  %s = arith.select %sees, %products, %fill : !m, !s
  %p = mw.softmax %s along 1 : !s
  %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @empty_rows_are_the_mean_of_the_values
// CHECK: %[[O:.*]], %[[STATISTICS:.*]]:2 = mw.attention {{.*}} with(%arg1 "k" : tensor<3xi1>) mask(
// CHECK: mw.reduce sum
// CHECK: arith.cmpf oeq, %[[STATISTICS]]#1
// CHECK: arith.select %{{.*}}, %{{.*}}, %[[O]]
func.func @empty_rows_are_the_mean_of_the_values(%x: !x, %real: tensor<3xi1>) -> !x {
  %sees = mw.broadcast %real [1] : tensor<3xi1> -> !m
  %fill = arith.constant dense<-3.40282347e38> : !s
  %products = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  %s = arith.select %sees, %products, %fill : !m, !s
  %p = mw.softmax %s along 1 : !s
  %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
  return %o : !x
}

// A row's own key says whether it may leave the filled keys out.
// CHECK-LABEL: @two_biases
// CHECK-NOT: tensor<3x3x
// CHECK:     mw.attention {{.*}} with(%arg1 "k" : tensor<3xi1>, %arg1 "q" : tensor<3xi1>) score(
// CHECK:     mask(%{{.*}}: i1, %[[OWN:.*]]: i1)
// CHECK:       %[[UNSURE:.*]] = arith.xori %[[OWN]], %true
// CHECK:       arith.ori %{{.*}}, %[[UNSURE]]
func.func @two_biases(%x: !x, %real: tensor<3xi1>) -> !x {
  %causal = arith.constant dense<[[0.0, -1.0e30, -1.0e30], [0.0, 0.0, -1.0e30], [0.0, 0.0, 0.0]]> : !s
  %sees = mw.broadcast %real [1] : tensor<3xi1> -> !m
  %zero = arith.constant dense<0.0> : !s
  %fill = arith.constant dense<-1.0e30> : !s
  %padding = arith.select %sees, %zero, %fill : !m, !s
  %bias = arith.addf %causal, %padding : !s
  %products = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  %s = arith.addf %products, %bias : !s
  %p = mw.softmax %s along 1 : !s
  %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @a_bias_argument_may_hold_fills
// CHECK:     mw.attention {{.*}} with(%arg1 "qk" : tensor<3x3xf32>) score(
// CHECK-NOT: mask(
func.func @a_bias_argument_may_hold_fills(%x: !x, %bias: !s) -> !x {
  %sees = arith.constant dense<[[1, 0, 0], [1, 1, 0], [1, 1, 1]]> : !m
  %fill = arith.constant dense<-1.0e30> : !s
  %products = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  %biased = arith.addf %products, %bias : !s
  %s = arith.select %sees, %biased, %fill : !m, !s
  // expected-remark @below {{computes its masked scores}}
  %p = mw.softmax %s along 1 : !s
  %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @wrong_dimension
// CHECK-NOT: mw.attention
func.func @wrong_dimension(%x: !x) -> !x {
  %s = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  // expected-remark @below {{not over the one dimension that the next einsum sums}}
  %p = mw.softmax %s along 0 : !s
  %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @divided_by_the_wrong_sums
// CHECK-NOT: mw.attention
func.func @divided_by_the_wrong_sums(%x: !x) -> !x {
  %s = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  %max = mw.reduce max %s [1] : !s -> tensor<3xf32>
  %maxes = mw.broadcast %max [0] : tensor<3xf32> -> !s
  %shifted = arith.subf %s, %maxes : !s
  // expected-remark @below {{not over the one dimension that the next einsum sums}}
  %e = math.exp %shifted : !s
  %sum = mw.reduce sum %e [0] : !s -> tensor<3xf32>
  %sums = mw.broadcast %sum [0] : tensor<3xf32> -> !s
  %p = arith.divf %e, %sums : !s
  %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @probabilities_are_returned
// CHECK-NOT: mw.attention
func.func @probabilities_are_returned(%x: !x) -> (!x, !s) {
  %s = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  // expected-remark @below {{its probabilities have other users}}
  %p = mw.softmax %s along 1 : !s
  %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
  return %o, %p : !x, !s
}

// CHECK-LABEL: @scores_are_reduced
// CHECK-NOT: mw.attention
func.func @scores_are_reduced(%x: !x) -> !x {
  %products = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  %total = mw.reduce sum %products [0] : !s -> tensor<3xf32>
  %totals = mw.broadcast %total [1] : tensor<3xf32> -> !s
  %s = arith.subf %products, %totals : !s
  // expected-remark @below {{its scores have other users}}
  %p = mw.softmax %s along 1 : !s
  %o = mw.einsum "qk,ke->qe" %p, %x : !s, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @probabilities_are_changed
// CHECK-NOT: mw.attention
func.func @probabilities_are_changed(%x: !x, %kept: !s) -> !x {
  %s = mw.einsum "qd,kd->qk" %x, %x : !x, !x -> !s
  // expected-remark @below {{its result is changed}}
  %p = mw.softmax %s along 1 : !s
  %dropped = arith.mulf %p, %kept : !s
  %o = mw.einsum "qk,ke->qe" %dropped, %x : !s, !x -> !x
  return %o : !x
}

// -----

!q = tensor<2x4x2x3x8xbf16>
!k = tensor<2x4x2x8xbf16>
!s = tensor<2x2x3x4x4xf32>
!row = tensor<2x2x3x4xf32>
!pairs = tensor<4x4xi32>

// As JAX writes it: grouped heads, scores in f32, positions as constants, and a maximum with -inf.
// CHECK-LABEL: @grouped_heads_with_a_window
// CHECK-NEXT: %[[O:.*]] = mw.attention %arg0, %arg1, %arg2 scale 1.000000e+00 causal mask() {
// CHECK:        mw.position
// CHECK:      return %[[O]]
func.func @grouped_heads_with_a_window(%q: !q, %k: !k, %v: !k) -> !q {
  %count = arith.constant dense<[0, 1, 2, 3]> : tensor<4xi32>
  %i = mw.broadcast %count [0] : tensor<4xi32> -> !pairs
  %j = mw.broadcast %count [1] : tensor<4xi32> -> !pairs
  %one = arith.constant dense<1> : !pairs
  %next = arith.addi %j, %one : !pairs
  %past = arith.cmpi sge, %i, %j : !pairs
  %near = arith.cmpi sle, %i, %next : !pairs
  %both = arith.andi %past, %near : tensor<4x4xi1>
  %sees = mw.broadcast %both [3, 4] : tensor<4x4xi1> -> tensor<2x2x3x4x4xi1>
  %fill = arith.constant dense<-2.38197633e38> : !s
  %products = mw.einsum "bqhgd,bkhd->bhgqk" %q, %k : !q, !k -> !s
  %s = arith.select %sees, %products, %fill : tensor<2x2x3x4x4xi1>, !s
  %largest = mw.reduce max %s [4] : !s -> !row
  %lowest = arith.constant dense<0xFF800000> : !row
  %max = arith.maximumf %lowest, %largest : !row
  %maxes = mw.broadcast %max [0, 1, 2, 3] : !row -> !s
  %shifted = arith.subf %s, %maxes : !s
  %e = math.exp %shifted : !s
  %sum = mw.reduce sum %e [4] : !s -> !row
  %sums = mw.broadcast %sum [0, 1, 2, 3] : !row -> !s
  %p = arith.divf %e, %sums : !s
  %narrow = arith.truncf %p : !s to tensor<2x2x3x4x4xbf16>
  %o = mw.einsum "bkhe,bhgqk->bqhge" %v, %narrow : !k, tensor<2x2x3x4x4xbf16> -> !q
  return %o : !q
}
