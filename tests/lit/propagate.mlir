// RUN: meshwright-opt %s -split-input-file -verify-diagnostics -mw-propagate | FileCheck %s

mw.mesh [dp = 2, tp = 4]
mw.rules [batch -> dp, heads -> tp, mlp -> tp, length -> tp]

!x = tensor<8x8xf32>

// CHECK-LABEL: @forwards_with_names_and_causes
// CHECK: mw.transpose
// CHECK-SAME: axes = #mw.axes<mlp, batch>
// CHECK-SAME: causes = ["rule mlp -> tp on arg0", "rule batch -> dp on arg0"]
// CHECK-SAME: sharding = #mw.sharding<[tp], [dp]>
func.func @forwards_with_names_and_causes(%x: !x {mw.axes = #mw.axes<batch, mlp>}) -> !x {
  %y = mw.transpose %x [1, 0] : !x -> !x
  return %y : !x
}

// CHECK-LABEL: @backwards_to_an_argument
// CHECK-SAME: sharding = #mw.sharding<[], [dp]>
func.func @backwards_to_an_argument(%x: !x) -> !x {
  %y = mw.transpose %x [1, 0] : !x -> !x
  %z = mw.constrain %y <batch, _> : !x
  return %z : !x
}

// CHECK-LABEL: @across_a_contraction
// CHECK-SAME: #mw.sharding<[dp], [tp]>{{.*}}#mw.sharding<[tp], []>
// CHECK: mw.einsum {{.*}} #mw.sharding<[dp], []>
func.func @across_a_contraction(%x: !x {mw.axes = #mw.axes<batch, mlp>}, %w: !x) -> !x {
  %y = mw.einsum "bm,me->be" %x, %w : !x, !x -> !x
  return %y : !x
}

// CHECK-LABEL: @a_reshape_splits_an_axis
// CHECK: mw.reshape {{.*}} #mw.sharding<[tp:(1)2], [tp:(2)2]>
func.func @a_reshape_splits_an_axis(%x: tensor<8xf32> {mw.axes = #mw.axes<heads>}) -> tensor<2x4xf32> {
  %y = mw.reshape %x : tensor<8xf32> -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// CHECK-LABEL: @the_earlier_rule_wins
// CHECK: arith.addf {{.*}} #mw.sharding<[], [tp]>
func.func @the_earlier_rule_wins(%x: !x {mw.axes = #mw.axes<length, _>},
                                 %y: !x {mw.axes = #mw.axes<_, heads>}) -> !x {
  %z = arith.addf %x, %y : !x
  return %z : !x
}

// CHECK-LABEL: @a_given_sharding_beats_every_rule
// CHECK: arith.addf {{.*}} #mw.sharding<[], [dp]>
func.func @a_given_sharding_beats_every_rule(%x: !x {mw.axes = #mw.axes<batch, _>},
                                             %y: !x {mw.sharding = #mw.sharding<[], [dp]>}) -> !x {
  %z = arith.addf %x, %y : !x
  return %z : !x
}

// CHECK-LABEL: @out_of_a_loop
// CHECK-SAME: #mw.sharding<[dp], []>{{.*}}#mw.sharding<[], [dp], []>
func.func @out_of_a_loop(%first: !x, %layers: tensor<3x8x8xf32>) -> !x {
  %last = mw.scan 3 carry(%x = %first : !x) slice(%w = %layers : tensor<3x8x8xf32>) {
    %y = arith.mulf %x, %w : !x
    %z = mw.constrain %y <batch, _> : !x
    mw.yield %z : !x
  }
  return %last : !x
}

// CHECK-LABEL: @out_of_a_branch
// CHECK-SAME: mw.found = [{axes = #mw.axes<batch, _>, causes = ["rule batch -> dp on arg1", ""]
func.func @out_of_a_branch(%x: !x, %y: !x {mw.axes = #mw.axes<batch, _>}, %which: tensor<i1>) -> !x {
  %z = mw.if %which -> !x {
    mw.yield %x : !x
  } else {
    mw.yield %y : !x
  }
  return %z : !x
}

// -----

func.func @misspelt_name(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{'lenght' is not a logical axis; did you mean 'length'?}}
  %y = mw.constrain %x <lenght> : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

mw.mesh [tp = 4]

func.func @axis_used_twice(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  // expected-error @+1 {{'tp' is used twice in one sharding}}
  %y = mw.constrain %x to <[tp], [tp:(1)2]> : tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}
