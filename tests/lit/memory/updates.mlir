// RUN: meshwright-opt %s -split-input-file -verify-diagnostics -mw-fuse -mw-insert-copies \
// RUN:   -mw-print-memory-plan | FileCheck %s --implicit-check-not=mw.copy

// CHECK-LABEL: @elementwise
// CHECK-SAME: mw.arena = 0
// CHECK: mw.places = ["arg1 + 0"]
func.func @elementwise(%x: tensor<64xf32>, %sum: tensor<64xf32>)
    -> (tensor<64xf32> {mw.updates = 1}) {
  %next = arith.addf %sum, %x : tensor<64xf32>
  return %next : tensor<64xf32>
}

// -----

// CHECK-LABEL: @waits_for_the_last_reader
// CHECK: math.exp
// CHECK: mw.places = ["arg0 + 0"]
// CHECK: math.sqrt
func.func @waits_for_the_last_reader(%state: tensor<64xf32>)
    -> (tensor<64xf32> {mw.updates = 0}, tensor<64xf32>) {
  %next = math.sqrt %state : tensor<64xf32>
  %seen = math.exp %state : tensor<64xf32>
  return %next, %seen : tensor<64xf32>, tensor<64xf32>
}

// -----

// CHECK-LABEL: @carried_through_two_loops
// CHECK-SAME: mw.arena = 0
// CHECK: mw.map_kernel {{.*}} ["arg0 + 0"]
func.func @carried_through_two_loops(%state: tensor<64xf32>) -> (tensor<64xf32> {mw.updates = 0}) {
  %last = mw.scan 3 carry(%outer = %state : tensor<64xf32>) {
    %transposed = mw.scan 2 carry(%inner = %outer : tensor<64xf32>) {
      %next = math.sqrt %inner : tensor<64xf32>
      mw.yield %next : tensor<64xf32>
    }
    mw.yield %transposed : tensor<64xf32>
  }
  return %last : tensor<64xf32>
}

// -----

// CHECK-LABEL: @a_slice_at_a_time
// CHECK-SAME: mw.arena = 0
// CHECK: mw.map_kernel {{.*}} ["arg0 + 0 + 256 i0"]
func.func @a_slice_at_a_time(%cache: tensor<4x64xf32>) -> (tensor<4x64xf32> {mw.updates = 0}) {
  %all = mw.scan 4 slice(%layer = %cache : tensor<4x64xf32>) stack(tensor<4x64xf32>) {
    %next = math.sqrt %layer : tensor<64xf32>
    mw.yield %next : tensor<64xf32>
  }
  return %all : tensor<4x64xf32>
}

// -----

func.func @old_value_is_returned(%state: tensor<64xf32>)
    -> (tensor<64xf32> {mw.updates = 0}, tensor<64xf32>) {
  // expected-error @+1 {{argument 0 cannot be updated in place: its old value is still needed at}}
  %next = math.sqrt %state : tensor<64xf32>
  return %next, %state : tensor<64xf32>, tensor<64xf32>
}

// -----

func.func @transposed(%state: tensor<8x8xf32>) -> (tensor<8x8xf32> {mw.updates = 0}) {
  // expected-error @+1 {{this op reads old elements after it has written new ones}}
  %next = mw.transpose %state [1, 0] : tensor<8x8xf32> -> tensor<8x8xf32>
  return %next : tensor<8x8xf32>
}

// -----

func.func @loop_also_reads_the_whole(%state: tensor<64xf32>) -> (tensor<64xf32> {mw.updates = 0}) {
  // expected-error @+1 {{this op reads old elements after it has written new ones}}
  %last = mw.scan 3 carry(%x = %state : tensor<64xf32>) {
    %next = arith.addf %x, %state : tensor<64xf32>
    mw.yield %next : tensor<64xf32>
  }
  return %last : tensor<64xf32>
}

// -----

func.func @from_another_argument(%state: tensor<64xf32>, %x: tensor<64xf32>)
    -> (tensor<64xf32> {mw.updates = 0}) {
  // expected-error @+1 {{its new value already has a place of its own}}
  return %x : tensor<64xf32>
}

// -----

// expected-error @+1 {{of result 0 must be the number of an argument, counted from 0}}
func.func @no_such_argument(%x: tensor<f32>) -> (tensor<f32> {mw.updates = 1}) {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{of result 0 names an argument of another type, tensor<f64>}}
func.func @other_type(%x: tensor<f32>, %y: tensor<f64>) -> (tensor<f32> {mw.updates = 1}) {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{of result 1 names the argument that result 0 already updates}}
func.func @twice(%x: tensor<f32>) -> (tensor<f32> {mw.updates = 0}, tensor<f32> {mw.updates = 0}) {
  return %x, %x : tensor<f32>, tensor<f32>
}
