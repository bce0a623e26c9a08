// RUN: meshwright-opt %s -split-input-file -verify-diagnostics -mw-assign-stages="micro-batches=4" | FileCheck %s

// Layers that treat each row by itself get a loop over micro-batches around them.
// CHECK-LABEL: @rows_apart
// CHECK:       mw.scan 4 slice({{.*}} : tensor<4x2x16xf32>)
// CHECK:       mw.scan 6 carry({{.*}} : tensor<2x16xf32>) {{.*}}mw.stages = #mw.sharding<[pp]>
mw.mesh [pp = 2]
!x = tensor<8x16xf32>
func.func @rows_apart(%rows: !x, %layers: tensor<6x16x16xf32>) -> !x {
  %y = mw.scan 6 carry(%x = %rows : !x) slice(%w = %layers : tensor<6x16x16xf32>) {
    %next = mw.einsum "be,ef->bf" %x, %w : !x, tensor<16x16xf32> -> !x
    mw.yield %next : !x
  }
  return %y : !x
}

// -----

// These layers mix the rows.
mw.mesh [pp = 2]
!x = tensor<8x16xf32>
// expected-error @below {{the rows of this program's layers cannot be taken apart}}
func.func @rows_mixed(%rows: !x, %layers: tensor<6x8x8xf32>) -> !x {
  %y = mw.scan 6 carry(%x = %rows : !x) slice(%w = %layers : tensor<6x8x8xf32>) {
    %next = mw.einsum "be,bc->ce" %x, %w : !x, tensor<8x8xf32> -> !x
    mw.yield %next : !x
  }
  return %y : !x
}
