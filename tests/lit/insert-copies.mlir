// RUN: meshwright-opt %s -mw-fuse -mw-insert-copies | FileCheck %s

!x = tensor<8x8xf32>

// CHECK-LABEL: @elementwise_work_overwrites_its_carry
// CHECK-NOT: mw.copy
func.func @elementwise_work_overwrites_its_carry(%x: !x) -> !x {
  %first = math.exp %x : !x
  %last = mw.scan 3 carry(%c = %first : !x) {
    %next = math.tanh %c : !x
    mw.yield %next : !x
  }
  return %last : !x
}

// CHECK-LABEL: @an_argument_is_never_overwritten
// CHECK-NEXT: %[[COPY:.*]] = mw.copy %arg0
// CHECK-NEXT: mw.scan 3 carry(%{{.*}} = %[[COPY]]
func.func @an_argument_is_never_overwritten(%x: !x) -> !x {
  %last = mw.scan 3 carry(%c = %x : !x) {
    %next = math.tanh %c : !x
    mw.yield %next : !x
  }
  return %last : !x
}

// CHECK-LABEL: @a_matmul_cannot_overwrite_what_it_reads
// CHECK: %[[NEXT:.*]] = mw.matmul_kernel
// CHECK: %[[COPY:.*]] = mw.copy %[[NEXT]]
// CHECK: mw.yield %[[COPY]]
func.func @a_matmul_cannot_overwrite_what_it_reads(%x: !x) -> !x {
  %last = mw.scan 3 carry(%c = %x : !x) {
    %next = mw.einsum "ik,kj->ij" %c, %c : !x, !x -> !x
    mw.yield %next : !x
  }
  return %last : !x
}

// CHECK-LABEL: @carries_that_change_places_are_saved_first
// CHECK:      mw.scan 3 carry(%[[A:[a-z0-9]*]] = {{.*}}, %[[B:[a-z0-9]*]] =
// CHECK-NEXT:   mw.copy %[[B]]
// CHECK-NEXT:   mw.copy %[[A]]
func.func @carries_that_change_places_are_saved_first(%x: !x, %y: !x) -> (!x, !x) {
  %last:2 = mw.scan 3 carry(%a = %x : !x, %b = %y : !x) {
    mw.yield %b, %a : !x, !x
  }
  return %last#0, %last#1 : !x, !x
}

// CHECK-LABEL: @a_branch_copies_only_what_it_does_not_compute
// CHECK:      mw.if
// CHECK-NOT:    mw.copy
// CHECK:      } else {
// CHECK-NEXT:   mw.copy %arg1
func.func @a_branch_copies_only_what_it_does_not_compute(%which: tensor<i1>, %x: !x) -> !x {
  %y = mw.if %which -> !x {
    %exp = math.exp %x : !x
    mw.yield %exp : !x
  } else {
    mw.yield %x : !x
  }
  return %y : !x
}
