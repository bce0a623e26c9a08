// RUN: meshwright-opt %s -mw-fuse -mw-overlap -mw-allow-for-links | FileCheck %s

// On the nominal machine a matmul here takes 0.34 ms, and a collective 0.55.
mw.mesh [fsdp = 2]

!x = tensor<256x256xf32>
!w = tensor<1024x1024xf32>
!tile = tensor<512x1024xf32>

// CHECK-LABEL: @a_start_passes_as_many_matmuls_as_hide_it
// CHECK:         mw.matmul_kernel
// CHECK:         mw.start
// CHECK-COUNT-2: mw.matmul_kernel
// CHECK-NOT:     mw.matmul_kernel
// CHECK:         mw.wait
func.func @a_start_passes_as_many_matmuls_as_hide_it(%x: !x, %tile: !tile) -> (!x, !w) {
  %a = mw.einsum "ik,kj->ij" %x, %x : !x, !x -> !x
  %b = mw.einsum "ik,kj->ij" %a, %x : !x, !x -> !x
  %c = mw.einsum "ik,kj->ij" %b, %x : !x, !x -> !x
  %future = mw.start "all-gather" <[fsdp]> %tile from [1024, 1024] <[fsdp], []> to [1024, 1024] <[], []> because "" : !tile -> <!w>
  %w = mw.wait %future : !mw.future<!w>
  return %c, %w : !x, !w
}

// CHECK-LABEL: @a_wait_allows_for_the_transfer_ahead_of_it
// CHECK-COUNT-2: mw.start
// CHECK-COUNT-4: mw.matmul_kernel
// CHECK-NOT:     mw.matmul_kernel
// CHECK:         mw.wait
// CHECK:         mw.matmul_kernel
func.func @a_wait_allows_for_the_transfer_ahead_of_it(%x: !x, %terms: !w) -> (!x, !tile, !tile) {
  %first = mw.start "reduce-scatter" <[fsdp]> %terms from [1024, 1024] <[], [] partial sum [fsdp]> to [1024, 1024] <[fsdp], []> because "" : !w -> <!tile>
  %one = mw.wait %first : !mw.future<!tile>
  %second = mw.start "reduce-scatter" <[fsdp]> %terms from [1024, 1024] <[], [] partial sum [fsdp]> to [1024, 1024] <[fsdp], []> because "" : !w -> <!tile>
  %two = mw.wait %second : !mw.future<!tile>
  %a = mw.einsum "ik,kj->ij" %x, %x : !x, !x -> !x
  %b = mw.einsum "ik,kj->ij" %a, %x : !x, !x -> !x
  %c = mw.einsum "ik,kj->ij" %b, %x : !x, !x -> !x
  %d = mw.einsum "ik,kj->ij" %c, %x : !x, !x -> !x
  %e = mw.einsum "ik,kj->ij" %d, %x : !x, !x -> !x
  return %e, %one, %two : !x, !tile, !tile
}
