// DEFINE: %{choose} = meshwright-opt %s -mw-normalise -mw-propagate -mw-choose-attention
// RUN: %{choose}="form=ring block=32" -mw-insert-reshards | FileCheck %s --check-prefixes=CHECK,RING
// RUN: %{choose}=form=all-gather -mw-insert-reshards | FileCheck %s --check-prefixes=CHECK,GATHER
// RUN: %{choose}=form=ulysses -mw-insert-reshards | FileCheck %s --check-prefixes=CHECK,ULYSSES
// RUN: %{choose}=form=hybrid -mw-insert-reshards | FileCheck %s --check-prefixes=CHECK,HYBRID
// RUN: %{choose}=form=split-kv -mw-insert-reshards | FileCheck %s --check-prefixes=CHECK,SPLIT
// RUN: not %{choose}=form=rung 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: 'rung' is not a form of attention

mw.mesh [sp = 4]

!q = tensor<1x256x4x1x8xf32>
!k = tensor<1x256x4x8xf32>
#names = #mw.axes<batch, length, heads, kv>

// The types are those of q, k and v.
// CHECK-LABEL: @each_form_has_its_layout
// RING:    mw.attention {{.*}}block = 32{{.*}} : {{.*}}<[], [sp], [], [], []>>, {{.*}}<[], [sp], [], []>> ->
// GATHER:  mw.attention {{.*}} : {{.*}}<[], [sp], [], [], []>>, {{.*}}<[], [], [], []>> ->
// ULYSSES: mw.attention {{.*}} : {{.*}}<[], [], [sp], [], []>>, {{.*}}<[], [], [sp], []>> ->
// HYBRID:  mw.attention {{.*}} : {{.*}}<[], [sp:(1)2], [sp:(2)2], [], []>>, {{.*}}<[], [sp:(1)2], [sp:(2)2], []>> ->
// SPLIT:   mw.attention {{.*}} : {{.*}}<[], [], [], [], []>>, {{.*}}<[], [sp], [], []>> ->
func.func @each_form_has_its_layout(%q: !q, %k: !k {mw.axes = #names}) -> !q {
  %sharded = mw.constrain %q <batch, length, heads, _, kv> : !q
  %o = mw.attention %sharded, %k, %k : !q, !k, !k -> !q
  return %o : !q
}

// CHECK-LABEL: @a_causal_ring_puts_all_that_shares_its_length_in_zigzag_order
// RING-NEXT:    math.exp %arg0 : {{.*}}<[], [sp zigzag], [], [], []>>
// RING-NOT:     mw.reshard
// ULYSSES-NOT:  zigzag
func.func @a_causal_ring_puts_all_that_shares_its_length_in_zigzag_order(%x: !q, %k: !k {mw.axes = #names}) -> !q {
  %q = math.exp %x : !q
  %sharded = mw.constrain %q <batch, length, heads, _, kv> : !q
  %o = mw.attention %sharded, %k, %k causal : !q, !k, !k -> !q
  return %o : !q
}
