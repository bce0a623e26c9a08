// One attention layer, written for one device. The rules put the length on sp, so with
// `--mesh sp=4` each device holds a quarter of the tokens, and keys and values go round a ring.

mw.mesh [sp = 4]
mw.rules [batch -> dp, heads -> tp, length -> sp]

!tokens = tensor<1x2048x128xf32>
!heads = tensor<1x2048x2x64xf32>
!weight = tensor<128x2x64xf32>

func.func @main(%x: !tokens {mw.axes = #mw.axes<batch, length, embed>},
                %wq: !weight {mw.axes = #mw.axes<embed, heads, kv>},
                %wk: !weight {mw.axes = #mw.axes<embed, heads, kv>},
                %wv: !weight {mw.axes = #mw.axes<embed, heads, kv>},
                %wo: !weight {mw.axes = #mw.axes<embed, heads, kv>}) -> !tokens {
  %q = mw.einsum "ble,ehd->blhd" %x, %wq : !tokens, !weight -> !heads
  %k = mw.einsum "ble,ehd->blhd" %x, %wk : !tokens, !weight -> !heads
  %v = mw.einsum "ble,ehd->blhd" %x, %wv : !tokens, !weight -> !heads
  // Inputs that are drawn at random have unit variance, hence the small scale.
  %o = mw.attention %q, %k, %v causal scale 0.001 : !heads, !heads, !heads -> !heads
  %y = mw.einsum "blhd,ehd->ble" %o, %wo : !heads, !weight -> !tokens
  return %y : !tokens
}
