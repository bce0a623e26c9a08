// RUN: meshwright-opt %s -mw-normalise -mw-differentiate | FileCheck %s --check-prefixes=CHECK,KEEP
// RUN: meshwright-opt %s -mw-normalise -mw-differentiate=remat=full | FileCheck %s --check-prefixes=CHECK,REDO

!x = tensor<4x4xf32>

// CHECK-LABEL: @a_narrow_weight_gets_a_wide_gradient
// CHECK: mw.einsum "j,i->ij" {{.*}} -> tensor<2x3xf32>
func.func @a_narrow_weight_gets_a_wide_gradient(%x: tensor<2xbf16>, %w: tensor<2x3xbf16>) -> tensor<2x3xf32> {
  %y = mw.einsum "i,ij->j" %x, %w : tensor<2xbf16>, tensor<2x3xbf16> -> tensor<3xbf16>
  %loss = mw.reduce sum %y [0] : tensor<3xbf16> -> tensor<bf16>
  %dw = mw.gradient %loss by %w : tensor<bf16> by tensor<2x3xbf16> -> tensor<2x3xf32>
  return %dw : tensor<2x3xf32>
}

// CHECK-LABEL: @a_loop_runs_backwards
// KEEP:     mw.scan 3 carry{{.*}} stack(tensor<3x4x4xf32>, tensor<3x4x4xf32>)
// REDO:     mw.scan 3 carry{{.*}} stack(tensor<3x4x4xf32>) {
// CHECK:    mw.scan 3 reverse
// KEEP-NOT: mw.einsum "ik,kj->ij"
// REDO:     mw.einsum "ik,kj->ij"
// CHECK:    return
func.func @a_loop_runs_backwards(%first: !x, %layers: tensor<3x4x4xf32>) -> tensor<3x4x4xf32> {
  %last = mw.scan 3 carry(%x = %first : !x) slice(%w = %layers : tensor<3x4x4xf32>) {
    %y = mw.einsum "ik,kj->ij" %x, %w : !x, !x -> !x
    %z = math.sin %y : !x
    mw.yield %z : !x
  }
  %loss = mw.reduce sum %last [0, 1] : !x -> tensor<f32>
  %dw = mw.gradient %loss by %layers : tensor<f32> by tensor<3x4x4xf32> -> tensor<3x4x4xf32>
  return %dw : tensor<3x4x4xf32>
}

!heads = tensor<1x8x2x4xf32>

// CHECK-LABEL: @attention_keeps_only_its_statistics
// CHECK: %[[ROWS:[a-z]*]]:2 = mw.attention
// CHECK: mw.attention_grad {{.*}} %[[ROWS]]#0, %[[ROWS]]#1
func.func @attention_keeps_only_its_statistics(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %o = mw.attention %q, %k, %v causal : !heads, !heads, !heads -> !heads
  %loss = mw.reduce sum %o [0, 1, 2, 3] : !heads -> tensor<f32>
  %dk = mw.gradient %loss by %k : tensor<f32> by !heads -> !heads
  return %dk : !heads
}
