// RUN: meshwright-opt %s -mw-fuse -mw-insert-copies -mw-print-memory-plan | FileCheck %s

// 256 bytes.
!x = tensor<8x8xf32>

// CHECK-LABEL: @a_chain_of_matmuls_alternates_between_two_places
// CHECK-SAME: mw.arena = 512
// CHECK: mw.places = ["[[FIRST:arena \+ [0-9]+]]"]
// CHECK: mw.places
// CHECK: mw.places = ["[[FIRST]]"]
func.func @a_chain_of_matmuls_alternates_between_two_places(%x: !x) -> !x {
  %a = mw.einsum "ik,kj->ij" %x, %x : !x, !x -> !x
  %b = mw.einsum "ik,kj->ij" %a, %x : !x, !x -> !x
  %c = mw.einsum "ik,kj->ij" %b, %x : !x, !x -> !x
  return %c : !x
}

// CHECK-LABEL: @a_carry_has_one_place
// CHECK-SAME: mw.arena = 256
func.func @a_carry_has_one_place(%x: !x) -> !x {
  %last = mw.scan 3 carry(%c = %x : !x) {
    %next = math.tanh %c : !x
    mw.yield %next : !x
  }
  return %last : !x
}

// CHECK-LABEL: @an_iteration_writes_straight_into_its_stack
// CHECK-SAME: mw.arena = 256
// CHECK: mw.map_kernel {{.*}} ["arena + 0 + 32 i0"]
func.func @an_iteration_writes_straight_into_its_stack(%x: !x) -> !x {
  %all = mw.scan 8 slice(%row = %x : !x) stack(!x) {
    %y = math.tanh %row : tensor<8xf32>
    mw.yield %y : tensor<8xf32>
  }
  return %all : !x
}
