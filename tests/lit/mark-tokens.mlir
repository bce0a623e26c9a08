// RUN: meshwright-opt %s -mw-normalise -mw-mark-tokens | FileCheck %s

!x = tensor<2x8x4xf32>
!heads = tensor<2x8x1x4xf32>
!w = tensor<4x16xf32>

// CHECK-LABEL: @the_length_of_an_attention_is_tokens_whatever_its_name
// CHECK: mw.einsum "hem,blhe->mbl" {{.*}} {mw.token_dims = array<i64: 1, 2>}
func.func @the_length_of_an_attention_is_tokens_whatever_its_name(
    %q: !heads {mw.axes = #mw.axes<batch, seq, _, _>}, %w: tensor<1x4x16xf32>) -> tensor<16x2x8xf32> {
  %o = mw.attention %q, %q, %q : !heads, !heads, !heads -> !heads
  %up = mw.einsum "hem,blhe->mbl" %w, %o : tensor<1x4x16xf32>, !heads -> tensor<16x2x8xf32>
  return %up : tensor<16x2x8xf32>
}

// CHECK-LABEL: @without_attention_the_weight_is_what_was_not_computed
// CHECK: mw.einsum "em,ble->mbl" {{.*}} {mw.token_dims = array<i64: 1, 2>}
func.func @without_attention_the_weight_is_what_was_not_computed(%x: !x, %w: !w) -> tensor<16x2x8xf32> {
  %h = mw.cumsum %x along 2 : !x
  %up = mw.einsum "em,ble->mbl" %w, %h : !w, !x -> tensor<16x2x8xf32>
  return %up : tensor<16x2x8xf32>
}
