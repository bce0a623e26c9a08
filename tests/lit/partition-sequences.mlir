// RUN: meshwright-opt %s -mw-normalise -mw-propagate -mw-choose-attention="form=ring block=4" -mw-insert-reshards -mw-partition | FileCheck %s

mw.mesh [sp = 4]

#length = #mw.sharding<[], [sp], [], []>
!x = tensor<1x128x1x8xf32>

// CHECK-LABEL: @a_window_fetches_its_halo
// CHECK-COUNT-2: mw.start "exchange" {{.*}} shift [0, -1, 0, 0, 0] {{.*}} : tensor<1x1x4x1x8xf32>
// CHECK:       mw.attention_kernel [1, 1, 1, 32, 32, 8, 8]
// CHECK:       mw.wait
// CHECK:       mw.attention_kernel [1, 1, 1, 32, 4, 8, 8]
// CHECK-NOT:   mw.start
func.func @a_window_fetches_its_halo(%x: !x {mw.sharding = #length}) -> !x {
  %o = mw.attention %x, %x, %x causal window 5 : !x, !x, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @documents_are_dealt_out_in_stripes
// CHECK:       mw.start "all-to-all" {{.*}} deals its tokens out in stripes
// CHECK:       mw.start "permute"
// CHECK:       mw.start "all-to-all" {{.*}} collects its stripes again
func.func @documents_are_dealt_out_in_stripes(%x: !x {mw.sharding = #length}, %ids: tensor<1x128xi32>) -> !x {
  %o = mw.attention %x, %x, %x causal documents(%ids : tensor<1x128xi32>) : !x, !x, !x -> !x
  return %o : !x
}

// CHECK-LABEL: @a_prefix_sum_sends_only_totals
// CHECK:       mw.start "exchange" {{.*}} shift [1] {{.*}} : tensor<1xf32>
// CHECK:       mw.start "exchange" {{.*}} shift [1] {{.*}} : tensor<1xf32>
// CHECK:       mw.start "exchange" {{.*}} shift [2] {{.*}} : tensor<1xf32>
// CHECK-NOT:   mw.start
func.func @a_prefix_sum_sends_only_totals(%x: tensor<128xf32> {mw.sharding = #mw.sharding<[sp]>}) -> tensor<128xf32> {
  %sums = mw.cumsum %x along 0 reverse : tensor<128xf32>
  return %sums : tensor<128xf32>
}
