// RUN: meshwright-opt %s -mw-block-tokens=tokens=4 | FileCheck %s

!x = tensor<12x2xf32>
!wide = tensor<12x8xf32>
!w = tensor<2x8xf32>

// CHECK-LABEL: @an_mlp_runs_on_blocks
// CHECK:     mw.scan 3
// CHECK:     mw.einsum {{.*}} -> tensor<4x8xf32>
// CHECK-NOT: tensor<12x8xf32>
func.func @an_mlp_runs_on_blocks(%x: !x, %w: !w) -> !x {
  %up = mw.einsum "le,em->lm" %x, %w {mw.token_dims = array<i64: 0>} : !x, !w -> !wide
  %hidden = math.tanh %up : !wide
  %y = mw.einsum "lm,em->le" %hidden, %w : !wide, !w -> !x
  return %y : !x
}

// CHECK-LABEL: @a_sum_over_the_tokens_is_carried
// CHECK: mw.scan 3 carry(%[[SUM:.*]] = %{{.*}} : tensor<2x8xf32>)
// CHECK: arith.addf %[[SUM]]
func.func @a_sum_over_the_tokens_is_carried(%x: !x, %w: !w) -> !w {
  %up = mw.einsum "le,em->lm" %x, %w {mw.token_dims = array<i64: 0>} : !x, !w -> !wide
  %dw = mw.einsum "le,lm->em" %x, %up : !x, !wide -> !w
  return %dw : !w
}

// CHECK-LABEL: @a_wide_result_is_left_whole
// CHECK-NOT: mw.scan
func.func @a_wide_result_is_left_whole(%x: !x, %w: !w) -> !wide {
  %up = mw.einsum "le,em->lm" %x, %w {mw.token_dims = array<i64: 0>} : !x, !w -> !wide
  return %up : !wide
}

// The first sum adds a slice to the loop, while the second's carry is still to be read.
// CHECK-LABEL: @each_sum_may_read_a_tensor_of_its_own
// CHECK: mw.scan 3 carry(%[[A:arg[0-9]+]] = {{[^,]*}}, %[[B:arg[0-9]+]] = {{[^,]*}}, %[[C:arg[0-9]+]] =
// CHECK: arith.addf %[[A]]
// CHECK: arith.addf %[[B]]
// CHECK: arith.addf %[[C]]
func.func @each_sum_may_read_a_tensor_of_its_own(%x: !x, %y: !x, %z: !x, %w: !w) -> (!w, !w, !w) {
  %up = mw.einsum "le,em->lm" %x, %w {mw.token_dims = array<i64: 0>} : !x, !w -> !wide
  %a = mw.einsum "le,lm->em" %y, %up : !x, !wide -> !w
  %b = mw.einsum "le,lm->em" %z, %up : !x, !wide -> !w
  %c = mw.einsum "le,lm->em" %x, %up : !x, !wide -> !w
  return %a, %b, %c : !w, !w, !w
}
