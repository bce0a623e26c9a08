// RUN: meshwright-opt %s -mw-recognise-ragged-dots | FileCheck %s

!sizes = tensor<3xi32>
!ints = tensor<3x8x4xi32>
!copies = tensor<3x8x4xf32>

// CHECK-LABEL: @masked_copies_become_groups
// CHECK:     %[[GROUPS:.*]] = mw.reduce sum {{.*}} -> tensor<8xi32>
// CHECK:     mw.grouped_matmul "mk,gkn->mn" %arg0, %arg1 by "m" %[[GROUPS]]
// A result that keeps the groups apart is no ragged dot.
// CHECK:     mw.einsum "gmk,gkn->gmn"
// CHECK-NOT: mw.einsum
func.func @masked_copies_become_groups(%x: tensor<8x4xf32>, %w: tensor<3x4x5xf32>, %sizes: !sizes)
    -> (tensor<8x5xf32>, tensor<3x8x5xf32>) {
  %ends = mw.cumsum %sizes along 0 : !sizes
  %zero = arith.constant dense<0> : tensor<1xi32>
  %earlier = mw.slice %ends [0] : !sizes -> tensor<2xi32>
  %starts = mw.concat %zero, %earlier along 0 : tensor<1xi32>, tensor<2xi32> -> !sizes
  %row = mw.iota 1 : !ints
  %from = mw.broadcast %starts [0] : !sizes -> !ints
  %to = mw.broadcast %ends [0] : !sizes -> !ints
  %begun = arith.cmpi sle, %from, %row : !ints
  %unfinished = arith.cmpi slt, %row, %to : !ints
  %inside = arith.andi %begun, %unfinished : tensor<3x8x4xi1>
  %all = mw.broadcast %x [1, 2] : tensor<8x4xf32> -> !copies
  %zeros = arith.constant dense<0.0> : !copies
  %copies = arith.select %inside, %all, %zeros : tensor<3x8x4xi1>, !copies
  %y = mw.einsum "gmk,gkn->mn" %copies, %w : !copies, tensor<3x4x5xf32> -> tensor<8x5xf32>
  %apart = mw.einsum "gmk,gkn->gmn" %copies, %w : !copies, tensor<3x4x5xf32> -> tensor<3x8x5xf32>
  return %y, %apart : tensor<8x5xf32>, tensor<3x8x5xf32>
}
