// The ops that give a program its structure: the mesh, the rules, constraints and loops.

include "ir/Base.td"

def MW_MeshOp : MW_Op<"mesh", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "The program's mesh, major axis first";
  let description = [{
    ```mlir
    mw.mesh [dp = 2, tp = 2, sp = 4]
    ```
    A module has at most one. Names are distinct, and sizes positive.
  }];
  let arguments = (ins StrArrayAttr:$names, DenseI64ArrayAttr:$sizes);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def MW_RulesOp : MW_Op<"rules", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "The program's rules from logical axes to mesh axes, strongest first";
  let description = [{
    ```mlir
    mw.rules [batch -> dp + fsdp, length -> sp, kv -> none]
    ```
    A module has at most one.
  }];
  let arguments = (ins StrArrayAttr:$names,
                       TypedArrayAttrBase<StrArrayAttr, "lists of mesh axes">:$axes);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def MW_ConstrainOp : MW_TensorOp<"constrain", [AllTypesMatch<["input", "result"]>]> {
  let summary = "The same tensor, sharded as the rules say for these names, or as given";
  let description = [{
    ```mlir
    %y = mw.constrain %x <batch, length, embed> : tensor<8x64x32xf32>
    %z = mw.constrain %x to <[dp], [], [tp]> : tensor<8x64x32xf32>
    ```
    There is a name or a list of axes for each dimension. With both, the names only label.
  }];
  let arguments = (ins MW_Tensor:$input, OptionalAttr<MW_AxesAttr>:$axes,
                       OptionalAttr<MW_ShardingAttr>:$sharding);
  let hasCustomAssemblyFormat = 1;
}

def MW_ScanOp : MW_Op<"scan", [AttrSizedOperandSegments, RecursiveMemoryEffects,
                               RecursivelySpeculatable, SingleBlock]> {
  let summary = "A counted loop that carries values, reads slices and stacks results";
  let description = [{
    ```mlir
    %last, %all = mw.scan 32 carry(%x = %first : tensor<64xf32>)
                             slice(%w = %layers : tensor<32x64xf32>) stack(tensor<32x64xf32>) {
      %y = arith.mulf %x, %w : tensor<64xf32>
      mw.yield %y, %y : tensor<64xf32>, tensor<64xf32>
    }
    ```
    Turn i sees index i of each sliced operand's first dimension, and yields the next carries and
    then index i of each stacked result. With `reverse` after the count, i runs downwards. The body
    may use values from outside. The results are the last carries, and then the stacks.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$turns, UnitAttr:$reverse,
                       Variadic<MW_Tensor>:$inits, Variadic<MW_Tensor>:$sliced);
  let results = (outs Variadic<MW_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let builders = [
    // Makes a body with its arguments and no terminator.
    OpBuilder<(ins "int64_t":$turns, "::mlir::ValueRange":$inits, "::mlir::ValueRange":$sliced,
                   "::mlir::TypeRange":$stackTypes, CArg<"bool", "false">:$reverse)>];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    size_t getNumCarries() { return getInits().size(); }
    ::mlir::Block::BlockArgListType getCarries() {
      return getBody()->getArguments().take_front(getNumCarries());
    }
    ::mlir::Block::BlockArgListType getSlices() {
      return getBody()->getArguments().drop_front(getNumCarries());
    }
    ::mlir::ResultRange getStacks() { return getResults().drop_front(getNumCarries()); }
    ::mlir::Operation *getYield() { return getBody()->getTerminator(); }

    /// Replaces this op by one that also stacks `values` of its body, as its last results.
    ScanOp withStacked(::mlir::ValueRange values);

    /// The type of one index of the first dimension.
    static ::mlir::RankedTensorType sliceType(::mlir::Type stack);
  }];
}

def MW_GradientOp : MW_Op<"gradient", [Pure]> {
  let summary = "The gradients of a scalar by some of the values that it was computed from";
  let description = [{
    ```mlir
    %dw, %dx = mw.gradient %loss by %w, %x : tensor<f32> by tensor<8x4xbf16>, tensor<4xf32>
        -> tensor<8x4xf32>, tensor<4xf32>
    ```
    Only the ops of this op's own block are differentiated, loops among them included. Each result has
    its value's shape, and its type or f32, whichever is wider. The driver makes this op for `--grad`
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

def MW_YieldOp : MW_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region of one of this dialect's ops";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
