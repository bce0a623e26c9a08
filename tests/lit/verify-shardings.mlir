// RUN: meshwright-opt %s -split-input-file -verify-diagnostics -mw-verify-shardings

mw.mesh [tp = 2]
!sharded = tensor<8xf32, #mw.sharding<[tp]>>
!terms = tensor<f32, #mw.sharding<partial sum [tp]>>

func.func @a_sum_that_is_reduced(%x: !sharded) -> tensor<f32> {
  %terms = mw.reduce sum %x [0] : !sharded -> !terms
  %sum = mw.reshard %terms because "" : !terms -> tensor<f32>
  return %sum : tensor<f32>
}

func.func @a_lost_all_reduce(%x: !sharded) -> tensor<f32> {
  // expected-error @+1 {{gives result 0 as <partial sum [tp]>, but its type says <>}}
  %sum = mw.reduce sum %x [0] : !sharded -> tensor<f32>
  return %sum : tensor<f32>
}

// -----

mw.mesh [tp = 2]
!terms = tensor<8xf32, #mw.sharding<[] partial sum [tp]>>

func.func @terms_in_an_op_that_is_not_linear(%x: !terms) {
  // expected-error @+1 {{needs operand 0 as <[]>, but its type says <[] partial sum [tp]>}}
  %y = math.exp %x : !terms
  return
}

// -----

mw.mesh [tp = 2]
!terms = tensor<8xf32, #mw.sharding<[] partial sum [tp]>>

func.func @terms_as_a_result(%x: !terms) -> !terms {
  // expected-error @+1 {{returns a partial value}}
  return %x : !terms
}

// -----

mw.mesh [tp = 2]
!rows = tensor<8x8xf32, #mw.sharding<[tp], []>>

func.func @tensors_that_disagree_on_a_factor(%x: !rows) {
  // expected-error @+1 {{but its type says <[tp], []>}}
  %y = mw.transpose %x [1, 0] : !rows -> !rows
  return
}

// -----

mw.mesh [tp = 2]
!sharded = tensor<8xf32, #mw.sharding<[sp]>>

func.func @an_axis_that_the_mesh_lacks(%x: !sharded) {
  // expected-error @+1 {{'sp' is not an axis of the mesh}}
  %y = math.exp %x : !sharded
  return
}
