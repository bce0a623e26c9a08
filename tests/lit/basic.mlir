// Every op that users write is printed as it was read, also after a trip through the generic form.
// RUN: meshwright-opt %s | FileCheck %s
// RUN: meshwright-opt %s -mlir-print-op-generic | meshwright-opt | FileCheck %s

// CHECK: mw.mesh [dp = 2, tp = 4, "my axis" = 1]
mw.mesh [dp = 2, tp = 4, "my axis" = 1]
// CHECK: mw.rules [batch -> dp + tp, kv -> none]
mw.rules [batch -> dp + tp, kv -> none]

!x = tensor<4x6xf32>
!ids = tensor<3xi64>

// CHECK-LABEL: @signature
// CHECK-SAME: {mw.axes = #mw.axes<batch, _>, mw.name = "w", mw.weight = array<i64: 24>}
// CHECK-SAME: {mw.range = array<i64: 0, 4, -100>}
// CHECK-SAME: {mw.sharding = #mw.sharding<[dp zigzag, tp:(1)2], [tp:(2)2]>}
func.func @signature(%w: !x {mw.name = "w", mw.axes = #mw.axes<batch, _>, mw.weight = array<i64: 24>},
                     %ids: !ids {mw.range = array<i64: 0, 4, -100>})
    -> (!x {mw.sharding = #mw.sharding<[dp zigzag, tp:(1)2], [tp:(2)2]>}) {
  return %w : !x
}

// CHECK-LABEL: @constraints
func.func @constraints(%x: !x) {
  // CHECK: mw.constrain %arg0 <batch, _> :
  %named = mw.constrain %x <batch, _> : !x
  // CHECK: mw.constrain %arg0 to <[dp], []> :
  %given = mw.constrain %x to <[dp], []> : !x
  // CHECK: mw.constrain %arg0 <batch, kv> to <[], [tp]> :
  %both = mw.constrain %x <batch, kv> to <[], [tp]> : !x
  return
}

// CHECK-LABEL: @letters
func.func @letters(%x: !x, %ids: !ids) {
  // CHECK: mw.einsum "ik,jk->ij" %arg0, %arg0 : {{.*}} -> tensor<4x4xbf16>
  %product = mw.einsum "ik,jk->ij" %x, %x : !x, !x -> tensor<4x4xbf16>
  // CHECK: mw.gather "ve,l->le" %arg0, %arg1
  %rows = mw.gather "ve,l->le" %x, %ids : !x, !ids -> tensor<3x6xf32>
  // CHECK: mw.scatter sum "le,l->ve" %{{.*}}, %arg1
  %table = mw.scatter sum "le,l->ve" %rows, %ids : tensor<3x6xf32>, !ids -> !x
  return
}

// CHECK-LABEL: @movement
func.func @movement(%x: !x) {
  // CHECK: mw.iota 1 : tensor<4x6xf32>
  %iota = mw.iota 1 : !x
  // CHECK: mw.broadcast %arg0 [2, 0]
  %broadcast = mw.broadcast %x [2, 0] : !x -> tensor<6x2x4xf32>
  // CHECK: mw.transpose %arg0 [1, 0]
  %transpose = mw.transpose %x [1, 0] : !x -> tensor<6x4xf32>
  // CHECK: mw.reshape %arg0 : tensor<4x6xf32> -> tensor<24xf32>
  %reshape = mw.reshape %x : !x -> tensor<24xf32>
  // CHECK: mw.reverse %arg0 [1]
  %reverse = mw.reverse %x [1] : !x
  // CHECK: mw.slice %arg0 [0, 1]
  %slice = mw.slice %x [0, 1] : !x -> tensor<4x5xf32>
  // CHECK: mw.pad %arg0 [0, -1] fill 2.500000e+00 : f32
  %pad = mw.pad %x [0, -1] fill 2.5 : f32 : !x -> !x
  // CHECK: mw.concat %arg0, %arg0 along 0
  %concat = mw.concat %x, %x along 0 : !x, !x -> tensor<8x6xf32>
  return
}

// CHECK-LABEL: @reductions
func.func @reductions(%x: !x) {
  // CHECK: mw.reduce max %arg0 [0, 1] : tensor<4x6xf32> -> tensor<f32>
  %max = mw.reduce max %x [0, 1] : !x -> tensor<f32>
  // CHECK: mw.cumsum %arg0 along 0
  %sums = mw.cumsum %x along 0 : !x
  // CHECK: mw.softmax %arg0 along 1
  %p = mw.softmax %x along 1 : !x
  return
}

// CHECK-LABEL: @scan
// CHECK: mw.scan 4 reverse carry(%[[SUM:.*]] = %arg0 : tensor<6xf32>) slice(%[[ROW:.*]] = %arg1 : tensor<4x6xf32>) stack(tensor<4x6xf32>)
// CHECK:   mw.yield %[[ROW]], %[[SUM]]
func.func @scan(%first: tensor<6xf32>, %rows: !x) {
  %last, %all = mw.scan 4 reverse carry(%sum = %first : tensor<6xf32>) slice(%row = %rows : !x) stack(!x) {
    mw.yield %row, %sum : tensor<6xf32>, tensor<6xf32>
  }
  return
}

!q = tensor<1x8x4x2xf32>
!k = tensor<1x8x2x2xf32>

// CHECK-LABEL: @clauses_in_any_order
// CHECK: mw.attention %arg0, %arg1, %arg1 scale 5.000000e-01 softcap 3.000000e+01 causal window 3
// CHECK-SAME: alibi(%arg2 : tensor<4xf32>) padding(%arg3 : tensor<1x8xi1>) lengths(%arg4 : tensor<1xi32>) documents(%arg5 : tensor<1x8xi32>)
func.func @clauses_in_any_order(%q: !q, %k: !k, %slopes: tensor<4xf32>, %real: tensor<1x8xi1>,
                                %n: tensor<1xi32>, %ids: tensor<1x8xi32>) {
  %o = mw.attention %q, %k, %k documents(%ids : tensor<1x8xi32>) window 3 lengths(%n : tensor<1xi32>)
      softcap 30.0 padding(%real : tensor<1x8xi1>) causal alibi(%slopes : tensor<4xf32>) scale 0.5
      : !q, !k, !k -> !q
  return
}

// CHECK-LABEL: @regions
// CHECK: mw.attention {{.*}} with(%arg2 "kq" : tensor<8x8xf32>) score(%{{.*}}: f32, %{{.*}}: f32) {
// CHECK: } mask(%{{.*}}: f32) {
// CHECK:   mw.position key
// CHECK: } dropout(%{{.*}}: f32) {
// CHECK: } : {{.*}} -> tensor<1x8x4x2xf32>, tensor<1x8x4xf32>, tensor<1x8x4xf32>
func.func @regions(%q: !q, %k: !k, %bias: tensor<8x8xf32>) {
  %o, %max, %sum = mw.attention %q, %k, %k with(%bias "kq" : tensor<8x8xf32>) score(%s: f32, %b: f32) {
    %biased = arith.addf %s, %b : f32
    mw.yield %biased : f32
  } mask(%b: f32) {
    %j = mw.position key
    %odd = arith.trunci %j : i64 to i1
    mw.yield %odd : i1
  } dropout(%b: f32) {
    mw.yield %b : f32
  } : !q, !k, !k -> !q, tensor<1x8x4xf32>, tensor<1x8x4xf32>
  return
}
