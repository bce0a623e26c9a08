// The ops that ask for gradients, and those that say how a program is to be differentiated.

include "ir/ControlFlowOps.td"

defvar MW_RedirectsGradient =
    DeclareOpInterfaceMethods<MW_DifferentiableOpInterface, ["getDifferentiatedOperands"]>;

def MW_GradientOp : MW_Op<"gradient", [Pure]> {
  let summary = "The gradients of a scalar by some of the values that it was computed from";
  let description = [{
    ```mlir
    %dw, %dx = mw.gradient %loss by %w, %x : tensor<f32> by tensor<8x4xbf16>, tensor<4xf32>
        -> tensor<8x4xf32>, tensor<4xf32>
    ```
    Only the ops of this op's own block are differentiated, with their regions. Each result has
    its value's shape, and its type or f32, whichever is wider. The compiler makes this op for `--grad`
    and `train`; its text is not stable.
  }];
  let arguments = (ins MW_Tensor:$output, Variadic<MW_Tensor>:$inputs);
  let results = (outs Variadic<MW_Tensor>:$gradients);
  let builders = [OpBuilder<(ins "::mlir::Value":$output, "::mlir::ValueRange":$inputs)>];
  let assemblyFormat = [{
    $output `by` $inputs attr-dict `:` type($output) `by` type($inputs) `->` type($gradients)
  }];
  let hasVerifier = 1;
}

def MW_StopGradientOp : MW_Op<"stop_gradient", [Pure, MW_ForwardsOperands, MW_RedirectsGradient,
    AllTypesMatch<["input", "result"]>, DeclareOpInterfaceMethods<MW_FactorOpInterface>]> {
  let summary = "The same tensor, which differentiation takes for a constant";
  let description = [{
    ```mlir
    %target = mw.stop_gradient %teacher : tensor<2x64xf32>
    ```
    `{mw.batch_total}` says that the operand is a sum over the batch. Where `train` splits the batch, the
    result is then the sum over all micro-batches, for which the forward pass runs once more.
  }];
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kBatchTotalAttr = "mw.batch_total";
  }];
  let arguments = (ins MW_Tensor:$input);
  let results = (outs MW_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def MW_CustomGradientOp : MW_Op<"custom_gradient", [Pure, MW_ForwardsOperands, SingleBlock,
    MW_RedirectsGradient, AttrSizedOperandSegments,
    RangedTypesMatchWith<"each result is like its operand", "values", "results", "$_self">]> {
  let summary = "The same tensors, with a backward pass that is given and not derived";
  let description = [{
    ```mlir
    %rounded = math.roundeven %x : tensor<8xf32>
    %y = mw.custom_gradient %rounded by %x : tensor<8xf32> by tensor<8xf32> {
    ^bb0(%dy: tensor<8xf32>):
      mw.yield %dy : tensor<8xf32>
    }
    ```
    The results are the values before `by`. The region takes a cotangent for each of them, and yields one
    for each value after `by`. No other gradient flows: none into the values themselves, and none into
    what the region uses from outside, which is how it reads the forward pass. All hold floats.
  }];
  let arguments = (ins Variadic<MW_Tensor>:$values, Variadic<MW_Tensor>:$inputs);
  let results = (outs Variadic<MW_Tensor>:$results);
  let regions = (region SizedRegion<1>:$backward);
  let assemblyFormat = [{
    $values `by` $inputs `:` type($values) `by` type($inputs) attr-dict-with-keyword $backward
  }];
  let hasRegionVerifier = 1;
}

def MW_RematOp : MW_RegionOp<"remat", [], [NoRegionArguments]> {
  let summary = "Ops that the backward pass recomputes, so that their values are not kept";
  let description = [{
    ```mlir
    %y = mw.remat -> tensor<64x32xf32> {
      %h = mw.einsum "le,em->lm" %x, %up : tensor<64x32xf32>, tensor<32x96xf32> -> tensor<64x96xf32>
      %z = mw.einsum "lm,me->le" %h, %down : tensor<64x96xf32>, tensor<96x32xf32> -> tensor<64x32xf32>
      mw.yield %z : tensor<64x32xf32>
    }
    ```
    This is `jax.checkpoint`. The region runs once in the forward pass, whatever `--remat` says, and only
    what it uses from outside and what it yields may be kept.
  }];
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [
    // Makes a body without a terminator.
    OpBuilder<(ins "::mlir::TypeRange":$results)>];
  let assemblyFormat = "(`->` type($results)^)? attr-dict-with-keyword $region";
}

// That it allocates its results keeps two barriers from being merged, but lets a dead one go.
def MW_BarrierOp : MW_Op<"barrier", [MW_ForwardsOperands, MW_Differentiable,
    DeclareOpInterfaceMethods<MW_DataFlowOpInterface>,
    RangedTypesMatchWith<"each result is like its operand", "inputs", "results", "$_self">]> {
  let summary = "The same tensors, through which no optimisation can see";
  let description = [{
    ```mlir
    %x2, %w2 = mw.barrier %x, %w : tensor<64x64xf32>, tensor<64x64xf32>
    ```
    Work on the results is neither merged with the same work on the operands, nor fused with what
    made them, so a recomputation that is written out stays one. Shardings and gradients pass through.
  }];
  let arguments = (ins Variadic<MW_Tensor>:$inputs);
  let results = (outs Res<Variadic<MW_Tensor>, "", [MemAlloc]>:$results);
  let assemblyFormat = "$inputs attr-dict `:` type($inputs)";
}
