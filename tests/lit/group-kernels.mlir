// RUN: meshwright-opt %s -mw-fuse -mw-group-kernels | FileCheck %s

!x = tensor<4x8xf32>
!large = tensor<1024x1024xf32>

// CHECK-LABEL: @a_kernel_moves_up_past_one_that_it_does_not_need
// CHECK-NEXT: %[[BOTH:.*]]:2 = mw.kernel_group
// CHECK:        math.sin
// CHECK:        math.cos
// CHECK:      mw.load %[[BOTH]]#0
// CHECK:      math.tan
func.func @a_kernel_moves_up_past_one_that_it_does_not_need(%a: !x, %b: !x) -> (!x, !x, !x) {
  %sine = math.sin %a : !x
  %tangent = math.tan %sine : !x
  %cosine = math.cos %b : !x
  return %sine, %tangent, %cosine : !x, !x, !x
}

// CHECK-LABEL: @large_kernels_stay_apart
// CHECK-NOT: mw.kernel_group
func.func @large_kernels_stay_apart(%a: !large) -> (!large, !large, !large) {
  %sine = math.sin %a : !large
  %tangent = math.tan %sine : !large
  %cosine = math.cos %sine : !large
  return %sine, %tangent, %cosine : !large, !large, !large
}

// CHECK-LABEL: @maps_of_arguments_are_grouped_at_any_size
// CHECK-NEXT: :2 = mw.kernel_group
func.func @maps_of_arguments_are_grouped_at_any_size(%a: !large, %b: !large) -> (!large, !large) {
  %sine = math.sin %a : !large
  %cosine = math.cos %b : !large
  return %sine, %cosine : !large, !large
}

// CHECK-LABEL: @an_update_stays_after_a_reader_of_the_old_value
// CHECK-NOT: mw.kernel_group
func.func @an_update_stays_after_a_reader_of_the_old_value(%state: !x) -> (!x, !x {mw.updates = 0}) {
  %sine = math.sin %state : !x
  %next = math.cos %state : !x
  return %sine, %next : !x, !x
}
