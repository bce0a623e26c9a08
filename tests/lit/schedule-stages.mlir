// RUN: meshwright-opt %s -mw-assign-stages="micro-batches=4" -mw-propagate -mw-insert-reshards -mw-partition -mw-schedule-stages | FileCheck %s

mw.mesh [pp = 2]
!x = tensor<8x16xf32>

// A stage holds three layers, and in each tick passes on the activations of one micro-batch.
// CHECK:     func.func @main({{.*}}: tensor<3x16x16xf32>
// CHECK:     mw.stage_loop "ticks"
// CHECK:     mw.stage_loop "layers"
// CHECK:     mw.einsum {{.*}} -> tensor<2x16xf32>
// CHECK:     mw.start "permute" {{.*}} : tensor<2x16xf32>
// CHECK-NOT: mw.einsum
func.func @main(%rows: !x, %layers: tensor<6x16x16xf32>) -> !x {
  %y = mw.scan 6 carry(%x = %rows : !x) slice(%w = %layers : tensor<6x16x16xf32>) {
    %next = mw.einsum "be,ef->bf" %x, %w : !x, tensor<16x16xf32> -> !x
    mw.yield %next : !x
  }
  return %y : !x
}
