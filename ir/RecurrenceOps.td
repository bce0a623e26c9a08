// Linear recurrences over a matrix of state.

include "ir/Base.td"

def MW_RecurrenceOp : MW_TensorOp<"recurrence", [AttrSizedOperandSegments, MW_Differentiable]> {
  let summary = "A linear recurrence along the length, such as the gated delta rule or Mamba-2's";
  let description = [{
    ```mlir
    %o, %last = mw.recurrence %q, %k, %v decay(%g : tensor<2x64x4x2xf32>) delta(%beta : tensor<2x64x4x2xf32>)
        : tensor<2x64x4x16xf32>, tensor<2x64x4x16xf32>, tensor<2x64x4x2x8xf32>
        -> tensor<2x64x4x2x8xf32>, tensor<2x4x2x16x8xf32>
    ```
    `q` and `k` are [batch, length, head, d]. `v` and the first result are [batch, length, head, group, e]. All four
    hold one float type. `decay` and `delta` are [batch, length, head, group], of any float type. Each head and group has
    a state S of d by e, and each token in turn does

    ```
    S = exp(decay) S
    u = v, or with delta: delta (v - k S)
    S = S + outer(k, u)
    o = q S
    ```

    S starts as `from(%first : ...)`, or else as 0, and the second result is the last S. Both are [batch, head, group, d, e]
    of f32, or of f64 for f64. `decay` is at most 0. Where it is -inf the token starts afresh, as the first of a document does.
    A token whose `decay` and `k` are 0 leaves the state as it is, as padding should.
  }];
  let arguments = (ins MW_Tensor:$query, MW_Tensor:$key, MW_Tensor:$value, MW_Tensor:$decay,
                       Optional<MW_Tensor>:$delta, Optional<MW_Tensor>:$first);
  let results = (outs MW_Tensor:$result, MW_Tensor:$last);
  let builders = [
    // `delta` and `first` may be null.
    OpBuilder<(ins "::mlir::Value":$query, "::mlir::Value":$key, "::mlir::Value":$value,
                   "::mlir::Value":$decay, "::mlir::Value":$delta, "::mlir::Value":$first)>];
  let assemblyFormat = [{
    $query `,` $key `,` $value `decay` `(` $decay `:` type($decay) `)`
    (`delta` `(` $delta^ `:` type($delta) `)`)? (`from` `(` $first^ `:` type($first) `)`)? attr-dict
    `:` type($query) `,` type($key) `,` type($value) `->` type($result) `,` type($last)
  }];
}

def MW_RecurrenceGradOp : MW_Op<"recurrence_grad", [Pure, AttrSizedOperandSegments,
                                                    DeclareOpInterfaceMethods<MW_FactorOpInterface>]> {
  let summary = "The gradients of a recurrence's operands. Its text is not stable";
  let description = [{
    The operands are the recurrence's own, and then the gradients of its two results. There is a result for each of
    the recurrence's operands, of that operand's type.
  }];
  let arguments = (ins MW_Tensor:$query, MW_Tensor:$key, MW_Tensor:$value, MW_Tensor:$decay,
                       Optional<MW_Tensor>:$delta, Optional<MW_Tensor>:$first,
                       MW_Tensor:$resultGrad, MW_Tensor:$lastGrad);
  let results = (outs Variadic<MW_Tensor>:$gradients);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
