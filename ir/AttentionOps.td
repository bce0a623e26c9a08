// Attention, and the op that its regions use to learn where they are.

include "ir/Base.td"

def MW_AttentionOp : MW_Op<"attention", [Pure, AttrSizedOperandSegments, IsolatedFromAbove, MW_AnyAttention,
                                         DeclareOpInterfaceMethods<MW_FactorOpInterface>]> {
  let summary = "softmax(scale q k) v, over the keys that each query sees";
  let description = [{
    ```mlir
    %o = mw.attention %q, %k, %v causal window 21 padding(%real : tensor<2x64xi1>)
        : tensor<2x64x8x16xf32>, tensor<2x64x2x16xf32>, tensor<2x64x2x16xf32>
        -> tensor<2x64x8x16xf32>
    ```
    `k` is [batch, key, head, d] and `v` is [batch, key, head, e]. `q` is [batch, query, head, group,
    d], or [batch, query, head * group, d], and the result is like `q` with e for d. All four hold
    one float type. Scores are computed in f32, or in f64 for f64. A query that sees no key gives 0.

    These clauses may follow, in any order. Queries are aligned with the last keys, so query i is
    *at* key i + keys - queries.

    | Clause | Meaning |
    |---|---|
    | `scale 0.125` | Multiplies the scores. The default is 1 / sqrt(d) |
    | `softcap 50.0` | A score s then becomes 50 tanh(s / 50) |
    | `alibi(%slopes : ...)` | Then the head's slope times the distance to the key is subtracted |
    | `causal` | A query sees no key after the one that it is at |
    | `window 21` | It sees no key 21 or more places away |
    | `padding(%real : ...)` | [batch, key] of i1: it sees the keys marked true |
    | `lengths(%n : ...)` | [batch] of integers: it sees the first n keys |
    | `documents(%ids : ...)` | [batch, length] of integers: it sees the keys with its own id |
    | `sinks(%s : ...)` | A score for each head that joins the softmax's sum, and has no value |
    | `with(%x "bqk" : ..., ...)` | Extra operands for the regions |
    | `score(%s: f32, %x: ...) {...}` | Changes a score, after all of the above |
    | `mask(%x: ...) {...}` | Yields an i1: it sees a key only if this is true |
    | `dropout(%x: ...) {...}` | Yields a factor for the key's weight, after the softmax |

    An extra operand's letters name its dimensions, out of b, h, g, q and k, in any order. `h` counts
    the heads of `k`, and `g` the queries' heads within one of them. The regions are scalar `arith`
    and `math` code that gets one element of every extra operand, and may use `mw.position`.

    Two more results may be asked for, shaped like the first without its last dimension: each row's
    largest score, and its sum of exp(score - largest). They are -inf and 0 if it sees no key, and
    leave the sink out. Differentiation takes the largest for a constant, which is exact for any function
    of largest + log(sum).
  }];
  let arguments = (ins
    MW_Tensor:$query, MW_Tensor:$key, MW_Tensor:$value,
    Optional<MW_Tensor>:$alibi, Optional<MW_Tensor>:$padding, Optional<MW_Tensor>:$lengths,
    Optional<MW_Tensor>:$documents, Variadic<MW_Tensor>:$sinksAndExtras,
    DefaultValuedAttr<StrArrayAttr, "{}">:$extraDims, UnitAttr:$hasSinks,
    OptionalAttr<F64Attr>:$scale, OptionalAttr<F64Attr>:$softcap, UnitAttr:$causal,
    OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$window);
  let results = (outs MW_Tensor:$result, Variadic<MW_Tensor>:$statistics);
  let regions = (region MaxSizedRegion<1>:$score, MaxSizedRegion<1>:$mask,
                        MaxSizedRegion<1>:$dropout);
  let builders = [
    // With no clause.
    OpBuilder<(ins "::mlir::Value":$query, "::mlir::Value":$key, "::mlir::Value":$value,
                   CArg<"bool", "false">:$withStatistics)>];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The letters of the score dimensions, in the order of `ScoreDim`.
    static constexpr ::llvm::StringLiteral kScoreLetters = "bhgqk";

    // These share one segment of the operands, so that the op's generic text has as many as ever.
    ::mlir::Value getSinks() { return getHasSinks() ? getSinksAndExtras().front() : nullptr; }
    ::mlir::OperandRange getExtras() { return getSinksAndExtras().drop_front(getHasSinks() ? 1 : 0); }
    void setSinks(::mlir::Value sinks);

    /// Adds an extra operand, and an argument for it to each region that exists.
    void addExtra(::mlir::Value extra, ::llvm::StringRef letters);

    /// Whether it is in the form that the later stages take: `q` has its group dimension, there is
    /// a `scale`, and the only other clauses are `with` and the regions.
    bool isNormal();
  }];
}

def MW_AttentionGradOp : MW_Op<"attention_grad", [Pure, IsolatedFromAbove, MW_AnyAttention,
                                                  DeclareOpInterfaceMethods<MW_FactorOpInterface>]> {
  let summary = "The gradients of a normal attention's q, k and v. Its text is not stable";
  let description = [{
    `outputGrad` is the gradient of the attention's result, `max` and `sum` are its statistics, and
    `delta` is each row's sum of `outputGrad` times the result. The rest is as on the attention, except
    that `score` also yields the new score's derivative by the old. The results hold the scores' type.
  }];
  let arguments = (ins MW_Tensor:$query, MW_Tensor:$key, MW_Tensor:$value, MW_Tensor:$outputGrad,
                       MW_Tensor:$max, MW_Tensor:$sum, MW_Tensor:$delta, Variadic<MW_Tensor>:$extras,
                       StrArrayAttr:$extraDims, F64Attr:$scale);
  let results = (outs MW_Tensor:$queryGrad, MW_Tensor:$keyGrad, MW_Tensor:$valueGrad);
  let regions = (region MaxSizedRegion<1>:$score, MaxSizedRegion<1>:$mask,
                        MaxSizedRegion<1>:$dropout);
  let assemblyFormat = [{
    operands `scale` $scale `with` $extraDims attr-dict `:` functional-type(operands, results)
    `score` $score `mask` $mask `dropout` $dropout
  }];
  let hasRegionVerifier = 1;
}

def MW_PositionOp : MW_Op<"position", [Pure, ParentOneOf<["AttentionOp", "AttentionGradOp"]>]> {
  let summary = "The global index of the current score along one dimension";
  let description = [{
    ```mlir
    %i = mw.position query
    ```
    The dimension is `batch`, `head`, `group`, `query` or `key`. The result is an i64.
  }];
  let arguments = (ins MW_ScoreDimAttr:$dim);
  let results = (outs I64:$result);
  let assemblyFormat = "$dim attr-dict";
}
