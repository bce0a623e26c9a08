// RUN: meshwright-opt %s -mw-propagate -mw-insert-reshards -mw-partition -o %t
// RUN: meshwright-opt %t -mw-dispatch-experts="form=all-to-all few-rows=16" | FileCheck %s --check-prefix=ROUNDS
// RUN: meshwright-opt %t -mw-dispatch-experts="form=all-to-all" | FileCheck %s --check-prefix=FEW
// RUN: meshwright-opt %t -mw-dispatch-experts="form=gather" | FileCheck %s --check-prefix=GATHER

mw.mesh [ep = 2]

!x = tensor<128x8xf32>
!h = tensor<128x2x16xf32>
!w = tensor<4x16x8xf32>
!experts = tensor<128x2xi32>

// Rows travel once for both matmuls. Half of a device's 128 rows, a quarter more and 8 fill a bucket.
// ROUNDS:      mw.start "all-to-all" {{.*}} : tensor<1x2x88x8xf32>
// ROUNDS:      mw.grouped_matmul
// ROUNDS-NOT:  mw.start
// ROUNDS:      mw.grouped_matmul
// ROUNDS:      mw.start "all-to-all"
// ROUNDS:      mw.while
// ROUNDS-COUNT-2: mw.grouped_matmul

// FEW:         mw.start "all-to-all" {{.*}} : tensor<1x2x128x8xf32>
// FEW-NOT:     mw.while

// GATHER-COUNT-2: mw.start "all-gather"
// GATHER-COUNT-2: mw.grouped_matmul
// GATHER:      mw.start "reduce-scatter"
func.func @main(%x: !x {mw.sharding = #mw.sharding<[ep], []>},
                %experts: !experts {mw.sharding = #mw.sharding<[ep], []>},
                %w: !w {mw.sharding = #mw.sharding<[ep], [], []>}) -> !x {
  %up = mw.grouped_matmul "le,xme->lkm" %x, %w by "lk" %experts : !x, !w, !experts -> !h
  %h = math.tanh %up : !h
  %y = mw.grouped_matmul "lkm,xme->le" %h, %w by "lk" %experts : !h, !w, !experts -> !x
  return %y : !x
}
