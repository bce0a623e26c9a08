// RUN: meshwright-opt %s -mw-normalise -mw-name-axes | FileCheck %s

!x = tensor<2x8x6xf32>
!heads = tensor<2x8x3x4xf32>
!qkv = tensor<6x3x4xf32>

// CHECK-LABEL: @names_come_from_attention_and_the_matmuls_around_it
// CHECK-SAME: #mw.axes<batch, length, embed>
// CHECK-SAME: #mw.axes<embed, heads, kv>
// CHECK-SAME: #mw.axes<embed, kv_heads, kv>
// CHECK-SAME: #mw.axes<embed, heads, kv>
// CHECK-SAME: #mw.axes<embed, mlp>
// CHECK-SAME: #mw.axes<mlp, embed>
// CHECK-SAME: #mw.axes<vocab, embed>
func.func @names_come_from_attention_and_the_matmuls_around_it(%x: !x, %wq: !qkv, %wk: !qkv,
    %wo: !qkv, %up: tensor<6x16xf32>, %down: tensor<16x6xf32>, %head: tensor<9x6xf32>) -> tensor<2x8x9xf32> {
  %q = mw.einsum "ble,ehd->blhd" %x, %wq : !x, !qkv -> !heads
  %k = mw.einsum "ble,ehd->blhd" %x, %wk : !x, !qkv -> !heads
  %o = mw.attention %q, %k, %k : !heads, !heads, !heads -> !heads
  %y = mw.einsum "blhd,ehd->ble" %o, %wo : !heads, !qkv -> !x
  %wide = mw.einsum "ble,em->blm" %y, %up : !x, tensor<6x16xf32> -> tensor<2x8x16xf32>
  %z = mw.einsum "blm,me->ble" %wide, %down : tensor<2x8x16xf32>, tensor<16x6xf32> -> !x
  %sum = arith.addf %y, %z : !x
  %logits = mw.einsum "ble,ve->blv" %sum, %head : !x, tensor<9x6xf32> -> tensor<2x8x9xf32>
  return %logits : tensor<2x8x9xf32>
}

// CHECK-LABEL: @an_annotated_program_is_left_alone
// CHECK-NOT: mw.constrain
func.func @an_annotated_program_is_left_alone(%q: !heads {mw.axes = #mw.axes<batch, _, _, _>}) -> !heads {
  %o = mw.attention %q, %q, %q : !heads, !heads, !heads -> !heads
  return %o : !heads
}

// CHECK-LABEL: @a_program_that_asks_keeps_its_own_names
// CHECK: mw.constrain {{.*}} <batch, seq, heads,
func.func @a_program_that_asks_keeps_its_own_names(%q: !heads {mw.axes = #mw.axes<_, seq, _, _>}, %k: !heads) -> !heads
    attributes {mw.infer_axes} {
  %o = mw.attention %q, %k, %k : !heads, !heads, !heads -> !heads
  return %o : !heads
}
