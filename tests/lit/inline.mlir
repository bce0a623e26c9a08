// RUN: meshwright-opt %s -split-input-file -verify-diagnostics -mw-inline | FileCheck %s

!x = tensor<4xf32>

// CHECK-LABEL: @nested_calls
// CHECK-NEXT: %[[ONCE:.*]] = math.exp %arg0
// CHECK-NEXT: %[[TWICE:.*]] = math.exp %[[ONCE]]
// CHECK-NEXT: return %[[TWICE]]
// CHECK-NOT:  @once
func.func @nested_calls(%x: !x) -> !x {
  %y = call @twice(%x) : (!x) -> !x
  return %y : !x
}
func.func private @twice(%x: !x) -> !x {
  %y = call @once(%x) : (!x) -> !x
  %z = call @once(%y) : (!x) -> !x
  return %z : !x
}
func.func private @once(%x: !x) -> !x {
  %y = math.exp %x : !x
  return %y : !x
}

// -----

!x = tensor<4xf32>

// CHECK-LABEL: @annotations_become_constraints
// CHECK-NEXT: %[[IN:.*]] = mw.constrain %arg0 <batch>
// CHECK-NEXT: %[[OUT:.*]] = mw.constrain %[[IN]] to <[tp]>
// CHECK-NEXT: return %[[OUT]]
func.func @annotations_become_constraints(%x: !x) -> (!x {mw.sharding = #mw.sharding<[tp]>}) {
  %y = call @named(%x) : (!x) -> !x
  return %y : !x
}
func.func private @named(%x: !x {mw.axes = #mw.axes<batch>}) -> !x {
  return %x : !x
}

// -----

// expected-error @+1 {{@main calls itself; use mw.scan}}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = call @main(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{values are tensors of fixed, nonzero sizes}}
func.func @main(%x: f32) -> f32 {
  return %x : f32
}
