// Attention with a mask of one's own: a query sees the last 128 keys, and the first 4 as well.
// The mask is scalar code over global positions, so it holds in every `--attention` form, and tiles
// that it rules out are skipped. Four heads of queries share two of keys and values.

mw.mesh [sp = 2]

!queries = tensor<1x2048x4x32xf32>
!keys = tensor<1x2048x2x32xf32>

func.func @main(%q: !queries {mw.axes = #mw.axes<batch, length, heads, kv>},
                %k: !keys, %v: !keys) -> !queries {
  %o = mw.attention %q, %k, %v causal mask {
    %window = arith.constant 128 : i64
    %sinks = arith.constant 4 : i64
    %i = mw.position query
    %j = mw.position key
    %distance = arith.subi %i, %j : i64
    %near = arith.cmpi slt, %distance, %window : i64
    %first = arith.cmpi slt, %j, %sinks : i64
    %seen = arith.ori %near, %first : i1
    mw.yield %seen : i1
  } : !queries, !keys, !keys -> !queries
  return %o : !queries
}
