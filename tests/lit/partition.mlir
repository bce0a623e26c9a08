// RUN: meshwright-opt %s -mw-normalise -mw-propagate -mw-choose-attention=form=ring \
// RUN:   -mw-insert-reshards -mw-partition | FileCheck %s

mw.mesh [sp = 4]

!x = tensor<8x8xf32>
#rows = #mw.sharding<[sp], []>
#sharded = #mw.sharding<[sp]>

// CHECK-LABEL: @tensors_become_tiles(%arg0: tensor<2x8xf32>) -> tensor<2x8xf32>
// CHECK-NEXT: math.exp %arg0 : tensor<2x8xf32>
func.func @tensors_become_tiles(%x: !x {mw.sharding = #rows}) -> !x {
  %y = math.exp %x : !x
  return %y : !x
}

// CHECK-LABEL: @a_reshard_becomes_a_collective
// CHECK-NEXT: %[[FUTURE:.*]] = mw.start "all-to-all" <[sp]> %arg0 {{.*}} -> <tensor<8x2xf32>>
// CHECK-NEXT: mw.wait %[[FUTURE]]
func.func @a_reshard_becomes_a_collective(%x: !x {mw.sharding = #rows}) -> !x {
  %y = mw.constrain %x to <[], [sp]> : !x
  return %y : !x
}

// CHECK-LABEL: @an_iota_counts_from_the_devices_place
// CHECK:     mw.device_id
// CHECK-NOT: mw.start
// CHECK:     return {{.*}} : tensor<2xi64>
func.func @an_iota_counts_from_the_devices_place() -> tensor<8xi64> {
  %i = mw.iota 0 : tensor<8xi64>
  %sharded = mw.constrain %i to <[sp]> : tensor<8xi64>
  return %sharded : tensor<8xi64>
}

// CHECK-LABEL: @padding_is_selected_away_before_a_reduction
// CHECK: %[[LOWEST:.*]] = arith.constant dense<0xFF800000>
// CHECK: %[[REAL:.*]] = arith.select %{{.*}}, %arg0, %[[LOWEST]]
// CHECK: %[[MAX:.*]] = mw.reduce max %[[REAL]]
// CHECK: mw.start "all-reduce" <[sp]> %[[MAX]]
func.func @padding_is_selected_away_before_a_reduction(%x: tensor<7xf32> {mw.sharding = #sharded}) -> tensor<f32> {
  %max = mw.reduce max %x [0] : tensor<7xf32> -> tensor<f32>
  return %max : tensor<f32>
}

// CHECK-LABEL: @a_table_that_is_sharded_stays_where_it_is
// CHECK-NOT: mw.start
// CHECK:     mw.gather "ve,l->le" %arg0
// CHECK:     %[[OWN:.*]] = arith.select
// CHECK:     mw.start "all-reduce" <[sp]> %[[OWN]]
func.func @a_table_that_is_sharded_stays_where_it_is(%table: !x {mw.sharding = #rows}, %ids: tensor<2xi64>) -> tensor<2x8xf32> {
  %rows = mw.gather "ve,l->le" %table, %ids : !x, tensor<2xi64> -> tensor<2x8xf32>
  return %rows : tensor<2x8xf32>
}

// CHECK-LABEL: @a_shift_is_an_exchange
// CHECK: mw.start "exchange" <[sp]> %arg0 {{.*}} shift [1, 0]
func.func @a_shift_is_an_exchange(%x: !x {mw.sharding = #rows}) -> !x {
  %next = mw.pad %x [-1, 0] fill 0.0 : f32 : !x -> !x
  return %next : !x
}

!heads = tensor<1x64x1x8xf32>

// CHECK-LABEL: @a_ring_sends_while_it_computes_and_not_in_its_last_step
// CHECK-COUNT-2: mw.start "permute" <[sp]>
// CHECK:         mw.attention_kernel
// CHECK-COUNT-2: mw.wait
// CHECK:         mw.scan 2
// CHECK-COUNT-2:   mw.start "permute" <[sp]>
// CHECK:           mw.attention_kernel
// CHECK-COUNT-2:   mw.wait
// CHECK-NOT:     mw.start
// CHECK:         mw.attention_kernel {{.*}} normalise
func.func @a_ring_sends_while_it_computes_and_not_in_its_last_step(
    %x: !heads {mw.axes = #mw.axes<batch, length, heads, kv>}, %k: !heads, %v: !heads) -> !heads {
  %o = mw.attention %x, %k, %v : !heads, !heads, !heads -> !heads
  return %o : !heads
}

// CHECK-LABEL: @a_top_k_gathers_only_each_devices_best
// CHECK: mw.sort_kernel {{.*}} -> tensor<2xi64>
// CHECK: mw.start "all-gather" <[sp]> {{.*}} -> <tensor<8xf32>>
// CHECK: mw.sort_kernel
func.func @a_top_k_gathers_only_each_devices_best(%x: tensor<400xf32> {mw.sharding = #sharded}) -> (tensor<2xf32>, tensor<2xi32>) {
  %best, %ids = mw.top_k %x along 0 : tensor<400xf32> -> tensor<2xf32>, tensor<2xi32>
  return %best, %ids : tensor<2xf32>, tensor<2xi32>
}

// CHECK-LABEL: @rows_are_sorted_where_they_are
// CHECK-NOT: mw.start
// CHECK:     mw.sort_kernel {{.*}} -> tensor<2x8xi64>
// CHECK-NOT: mw.start
func.func @rows_are_sorted_where_they_are(%x: !x {mw.sharding = #rows}) -> !x {
  %sorted = mw.sort %x along 1 : !x
  return %sorted : !x
}
