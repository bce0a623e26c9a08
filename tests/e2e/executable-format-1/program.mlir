mw.mesh [sp = 2]
mw.rules [batch -> dp, heads -> tp, length -> sp]

!tokens = tensor<1x24x8xf32>
!heads = tensor<1x24x2x4xf32>
!weight = tensor<8x2x4xf32>

func.func @main(%x: !tokens {mw.axes = #mw.axes<batch, length, embed>},
                %wq: !weight {mw.axes = #mw.axes<embed, heads, kv>},
                %wk: !weight {mw.axes = #mw.axes<embed, heads, kv>},
                %wv: !weight {mw.axes = #mw.axes<embed, heads, kv>},
                %wo: !weight {mw.axes = #mw.axes<embed, heads, kv>}) -> !tokens {
  %q = mw.einsum "ble,ehd->blhd" %x, %wq : !tokens, !weight -> !heads
  %k = mw.einsum "ble,ehd->blhd" %x, %wk : !tokens, !weight -> !heads
  %v = mw.einsum "ble,ehd->blhd" %x, %wv : !tokens, !weight -> !heads
  %o = mw.attention %q, %k, %v causal scale 0.05 : !heads, !heads, !heads -> !heads
  %y = mw.einsum "blhd,ehd->ble" %o, %wo : !heads, !weight -> !tokens
  return %y : !tokens
}
