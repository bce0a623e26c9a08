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

!s = tensor<f32>

// CHECK-LABEL: @a_branch_is_recomputed_in_a_branch
// CHECK:     mw.if %arg0
// CHECK:       math.cos
// CHECK:     } else {
// CHECK-NOT:   math.cos
func.func @a_branch_is_recomputed_in_a_branch(%which: tensor<i1>, %x: !s) -> !s {
  %y = mw.if %which -> !s {
    %sine = math.sin %x : !s
    mw.yield %sine : !s
  } else {
    mw.yield %x : !s
  }
  %dx = mw.gradient %y by %x : !s by !s -> !s
  return %dx : !s
}

// CHECK-LABEL: @a_remat_region_runs_twice_under_any_policy
// CHECK-NOT:     mw.remat
// CHECK-COUNT-2: mw.einsum "ik,kj->ij"
func.func @a_remat_region_runs_twice_under_any_policy(%x: !x, %w: !x) -> (!s, !x) {
  %z = mw.remat -> !x {
    %y = mw.einsum "ik,kj->ij" %x, %w : !x, !x -> !x
    %sine = math.sin %y : !x
    mw.yield %sine : !x
  }
  %loss = mw.reduce sum %z [0, 1] : !x -> !s
  %dw = mw.gradient %loss by %w : !s by !x -> !x
  return %loss, %dw : !s, !x
}

// CHECK-LABEL: @no_gradient_passes_a_stop
// CHECK-NOT: math.cos
// CHECK-NOT: mw.stop_gradient
// CHECK:     return
func.func @no_gradient_passes_a_stop(%x: !s) -> !s {
  %sine = math.sin %x : !s
  %stopped = mw.stop_gradient %sine : !s
  %y = arith.mulf %stopped, %x : !s
  %dx = mw.gradient %y by %x : !s by !s -> !s
  return %dx : !s
}

// CHECK-LABEL: @a_custom_gradient_replaces_the_derived_one
// CHECK-NOT: math.cos
// CHECK:     %[[GIVEN:.*]] = math.erf
// CHECK:     return %[[GIVEN]]
func.func @a_custom_gradient_replaces_the_derived_one(%x: !s) -> !s {
  %sine = math.sin %x : !s
  %y = mw.custom_gradient %sine by %x : !s by !s {
  ^bb0(%dy: !s):
    %given = math.erf %dy : !s
    mw.yield %given : !s
  }
  %dx = mw.gradient %y by %x : !s by !s -> !s
  return %dx : !s
}

// CHECK-LABEL: @a_gradient_is_constrained_as_its_value_is
// CHECK: %[[DX:.*]] = mw.constrain %{{.*}} <embed, mlp>
// CHECK: return %[[DX]]
func.func @a_gradient_is_constrained_as_its_value_is(%x: !x {mw.axes = #mw.axes<embed, mlp>}) -> !x {
  %loss = mw.reduce sum %x [0, 1] : !x -> !s
  %dx = mw.gradient %loss by %x : !s by !x -> !x
  return %dx : !x
}
