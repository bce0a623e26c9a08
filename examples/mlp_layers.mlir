// Four residual MLP layers in one loop. The rules shard each layer's hidden units across tp, as in
// Megatron-LM, which costs one all-reduce a layer. With `--mesh fsdp=4 --rules batch=fsdp,embed=fsdp`
// the same text is fully sharded, and each iteration gathers its two weights instead.

mw.mesh [dp = 2, tp = 2]
mw.rules [batch -> dp, mlp -> tp]

!tokens = tensor<512x64xf32>
!hidden = tensor<512x256xf32>
!weight = tensor<64x256xf32>
!weights = tensor<4x64x256xf32>

func.func @main(%input: !tokens {mw.axes = #mw.axes<batch, embed>},
                %ups: !weights {mw.axes = #mw.axes<_, embed, mlp>},
                %downs: !weights {mw.axes = #mw.axes<_, embed, mlp>}) -> !tokens {
  %output = mw.scan 4 carry(%x = %input : !tokens)
                      slice(%up = %ups : !weights, %down = %downs : !weights) {
    %wide = mw.einsum "be,em->bm" %x, %up : !tokens, !weight -> !hidden
    // Inputs that are drawn at random have unit variance, hence the small scale.
    %scale = arith.constant dense<0.01> : !hidden
    %scaled = arith.mulf %wide, %scale : !hidden
    %hidden = math.tanh %scaled : !hidden
    %change = mw.einsum "bm,em->be" %hidden, %down : !hidden, !weight -> !tokens
    %y = arith.addf %x, %change : !tokens
    mw.yield %y : !tokens
  }
  return %output : !tokens
}
