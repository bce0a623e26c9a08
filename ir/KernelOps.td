// Kernels: a family, strided operands and scalar regions. They hold no loops, tiles or vectors,
// which belong to the back end. Their text is not stable.
//
// A kernel's regions hold `mw.load`, `mw.index`, and scalar `arith` and `math` ops on any supported
// element type. Tensors are dense and row-major, and an i1 takes a byte. Padding means that any
// element may be garbage: no op may trap, so integer division by zero gives some value.

include "ir/Base.td"

class MW_KernelOp<string mnemonic, list<Trait> traits = []>
    : MW_Op<mnemonic, traits # [Pure, MW_KernelOpInterface]> {
  let hasRegionVerifier = 1;
}

def MW_MapKernelOp : MW_KernelOp<"map_kernel"> {
  let summary = "Evaluates a scalar region at each point of a domain, and may reduce the last dimensions";
  let description = [{
    ```mlir
    %y = mw.map_kernel [4, 64] reduce sum 1 -> tensor<4xf32> {
      %a = mw.load %x <[64, 1]> : tensor<4x64xf32>
      %b = arith.mulf %a, %a : f32
      mw.yield %b : f32
    }
    ```
    Each result holds one yielded value for each point, in row-major order and under any shape. With
    `reduce`, that many trailing dimensions of the domain are combined as `mw.reduce` does, in an order
    that depends on the shape alone. With `cumulative` too, there is one such dimension, and the
    results keep it and hold the running values.

    Without `reduce`, a result may share its memory with a tensor of the same element width that the
    region loads only at the point's own row-major place.
  }];
  let arguments = (ins DenseI64ArrayAttr:$domain, OptionalAttr<MW_ReductionAttr>:$reduction,
                       DefaultValuedAttr<I64Attr, "0">:$reducedDims, UnitAttr:$cumulative);
  let results = (outs Variadic<MW_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $domain (`reduce` $reduction^ $reducedDims)? (`cumulative` $cumulative^)? attr-dict
    `->` type($results) $body
  }];
}

def MW_MatmulKernelOp : MW_KernelOp<"matmul_kernel"> {
  let summary = "Sums products over the last dimensions of a domain, and finishes each sum";
  let description = [{
    ```mlir
    %y = mw.matmul_kernel [64, 96, 32] contract 1 %x <[32, 0, 1]>, %w <[0, 32, 1]>
        : tensor<64x32xbf16>, tensor<96x32xbf16> -> tensor<64x96xbf16> {
    ^bb0(%sum: f32):
      %r = arith.truncf %sum : f32 to bf16
      mw.yield %r : bf16
    }
    ```
    The operands hold one float type. The epilogue gets each sum in f32, or f64 for f64. Its accesses
    are over the dimensions that are not contracted, and the result holds what it yields, in row-major
    order over these and under any shape. Zero strides tell rows, columns and batches apart; there may
    be any number of each, in any order. The result may share its memory with a tensor that the epilogue loads as a map kernel may.

    With `grouped n (%order, %bounds)`, n dimensions of the domain count rows that belong to groups.
    `order` lists all rows, of which group g has those from `bounds[g]` up to `bounds[g + 1]`; the rest
    have no group. Both hold i64, and `bounds` starts at 0. There are two cases:

    - The rows are the first dimensions, and the second operand's access has one more stride, for the
      row's group. A row without one has sums of 0.
    - The rows are the contracted dimensions, and the first dimension is the group whose rows are summed.

    With a `widening` region, the second operand holds narrow codes. The region gets each of them, and
    yields the element that it stands for, in the type of the sums. Its accesses are as that operand's.
  }];
  let arguments = (ins DenseI64ArrayAttr:$domain, I64Attr:$contractedDims,
                       MW_Tensor:$lhs, MW_AccessAttr:$lhsAccess,
                       MW_Tensor:$rhs, MW_AccessAttr:$rhsAccess,
                       DefaultValuedAttr<I64Attr, "0">:$rowDims, Variadic<MW_Tensor>:$grouping);
  let results = (outs MW_Tensor:$result);
  let regions = (region SizedRegion<1>:$epilogue, MaxSizedRegion<1>:$widening);
  let assemblyFormat = [{
    $domain `contract` $contractedDims $lhs $lhsAccess `,` $rhs $rhsAccess
    (`grouped` $rowDims `(` $grouping^ `:` type($grouping) `)`)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result) $epilogue (`widening` $widening^)?
  }];
  let extraClassDeclaration = [{
    bool isGrouped() { return !getGrouping().empty(); }
    /// Whether each row of the result has its own group's matrix.
    bool groupsRows() { return getRhsAccess().getStrides().size() > getDomain().size(); }
    ::mlir::Value getOrder() { return getGrouping()[0]; }
    ::mlir::Value getBounds() { return getGrouping()[1]; }
    int64_t getGroupCount();
    bool isWidened() { return !getWidening().empty(); }
    /// Whether the second operand's elements differ along a dimension.
    bool rhsMovesAlong(size_t dim);
    /// With every row in a group.
    int64_t getFlops();
  }];
}

def MW_AttentionKernelOp : MW_KernelOp<"attention_kernel"> {
  let summary = "Merges one set of keys into each query's softmax-weighted sum";
  let description = [{
    ```mlir
    %o, %max, %sum = mw.attention_kernel [1, 2, 4, 64, 64, 16, 16] block 32 scale 0.25 normalise
        %q <[8192, 128, 64, 16, 1]>, %k <[2048, 32, 16, 1]>, %v <[2048, 32, 16, 1]>
        : tensor<1x64x2x4x16xf32>, tensor<1x64x2x16xf32>, tensor<1x64x2x16xf32>
        -> tensor<1x64x2x4x16xf32>, tensor<1x64x2x4xf32>, tensor<1x64x2x4xf32>
        score {} mask {
      %i = mw.load %rows <[0, 0, 0, 1, 0]> : tensor<64xi64>
      %j = mw.load %columns <[0, 0, 0, 0, 1]> : tensor<64xi64>
      %sees = arith.cmpi sge, %i, %j : i64
      mw.yield %sees : i1
    }
    ```
    The sizes are batch, head, group, query, key, d and e. The accesses are over [batch, query, head,
    group, d], [batch, key, head, d] and [batch, key, head, e], and those in the regions over [batch,
    head, group, query, key]. `score`, if not empty, changes each scaled score; `mask`, if not empty,
    says whether the query sees the key. A score that is not seen may be NaN, and has no effect. Keys
    are taken `block` at a time, and tiles in which the mask is false throughout are skipped.
    `dropout`, if not empty, yields a factor for the key's weight in the first result only.

    The results are dense: [batch, query, head, group, e], and two of [batch, query, head, group]. They
    are the sum of exp(score - max) v, the largest score and the sum of exp(score - max), in f32, or f64
    for f64. With no key seen they are 0, -inf and 0. `state` is such a triple from earlier keys, and
    each result may share its memory with its counterpart there if the two have one type. With
    `normalise`, the first result is divided by the third, is 0 where that is 0, and has the type of `q`.
  }];
  let arguments = (ins DenseI64ArrayAttr:$sizes, ConfinedAttr<I64Attr, [IntPositive]>:$block,
                       F64Attr:$scale, UnitAttr:$normalise,
                       MW_Tensor:$query, MW_AccessAttr:$queryAccess,
                       MW_Tensor:$key, MW_AccessAttr:$keyAccess,
                       MW_Tensor:$value, MW_AccessAttr:$valueAccess, Variadic<MW_Tensor>:$state);
  let results = (outs MW_Tensor:$output, MW_Tensor:$max, MW_Tensor:$sum);
  let regions = (region MaxSizedRegion<1>:$score, MaxSizedRegion<1>:$mask,
                        MaxSizedRegion<1>:$dropout);
  let assemblyFormat = [{
    $sizes `block` $block `scale` $scale (`normalise` $normalise^)?
    $query $queryAccess `,` $key $keyAccess `,` $value $valueAccess
    (`state` `(` $state^ `:` type($state) `)`)? attr-dict
    `:` type($query) `,` type($key) `,` type($value) `->` type($output) `,` type($max) `,` type($sum)
    `score` $score `mask` $mask (`dropout` $dropout^)?
  }];
}

def MW_AttentionGradKernelOp : MW_KernelOp<"attention_grad_kernel"> {
  let summary = "What one set of keys adds to the gradients of attention's q, k and v";
  let description = [{
    Sizes, block, scale, accesses and regions are those of `mw.attention_kernel`, except that `score`
    also yields the new score's derivative by the old. `outputGrad` holds the type of `q`, and its access
    is over [batch, query, head, group, e]. `max`, `sum` and `delta` are dense [batch, query, head, group]
    of the scores' type, and belong to the whole row, of which these keys may be a part.

    With m the dropout factor, each pair of a query and a key that it sees has

    ```
    p  = exp(score - max) / sum, or 0 if the score is -inf or the sum is 0
    ds = p (m outputGrad . v - delta) derivative scale
    ```

    and adds ds k to the query's gradient, ds q to the key's, and p m outputGrad to the value's. For
    another pair p and ds are 0, whatever its score and its row's statistics hold; but q, k and
    `outputGrad` must be finite. The results are dense, in the scores' type, and in the order of the
    operands' accesses. The first starts from `state` if that is given, and may share its memory.
  }];
  let arguments = (ins DenseI64ArrayAttr:$sizes, ConfinedAttr<I64Attr, [IntPositive]>:$block,
                       F64Attr:$scale,
                       MW_Tensor:$query, MW_AccessAttr:$queryAccess,
                       MW_Tensor:$key, MW_AccessAttr:$keyAccess,
                       MW_Tensor:$value, MW_AccessAttr:$valueAccess,
                       MW_Tensor:$outputGrad, MW_AccessAttr:$outputGradAccess,
                       MW_Tensor:$max, MW_Tensor:$sum, MW_Tensor:$delta, Optional<MW_Tensor>:$state);
  let results = (outs MW_Tensor:$queryGrad, MW_Tensor:$keyGrad, MW_Tensor:$valueGrad);
  let regions = (region MaxSizedRegion<1>:$score, MaxSizedRegion<1>:$mask,
                        MaxSizedRegion<1>:$dropout);
  let assemblyFormat = [{
    $sizes `block` $block `scale` $scale
    $query $queryAccess `,` $key $keyAccess `,` $value $valueAccess `,` $outputGrad $outputGradAccess
    `,` $max `,` $sum `,` $delta (`state` $state^)? attr-dict `:` functional-type(operands, results)
    `score` $score `mask` $mask (`dropout` $dropout^)?
  }];
}

def MW_ScatterKernelOp : MW_KernelOp<"scatter_kernel"> {
  let summary = "Combines a value from each point of a domain into a place that the point computes";
  let description = [{
    ```mlir
    %table = mw.scatter_kernel sum [128, 32] colliding 1 <[0, 1]> -> tensor<96x32xf32> {
      %update = mw.load %updates <[32, 1]> : tensor<128x32xf32>
      %row = mw.load %offsets <[1, 0]> : tensor<128xi64>
      mw.yield %update, %row : f32, i64
    }
    ```
    The result starts as the reduction's identity. Each point yields a value and an i64, which is added
    to the access to give a place within the result. Two points share a place only if they differ in
    the first `colliding` dimensions alone, and are then combined in row-major order.

    With `into`, the result starts as that tensor: the two have the same memory, or else the schedule
    copies it first. A value then replaces what was there, and a point that yields a negative i64 does
    nothing.
  }];
  let arguments = (ins MW_ReductionAttr:$reduction, DenseI64ArrayAttr:$domain, I64Attr:$collidingDims, MW_AccessAttr:$access, Optional<MW_Tensor>:$into);
  let results = (outs MW_Tensor:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $reduction $domain `colliding` $collidingDims $access (`into` $into^ `:` type($into))?
    attr-dict `->` type($result) $body
  }];
}

def MW_SortKernelOp : MW_Op<"sort_kernel", [Pure, MW_KernelOpInterface]> {
  let summary = "The positions of each row's smallest keys, in ascending order";
  let description = [{
    ```mlir
    %positions = mw.sort_kernel %keys : tensor<4x128xi32> -> tensor<4x8xi64>
    ```
    `keys` is [..., n] of i32 or i64, which compare as signed. The result is [..., k] of i64, with
    k <= n. Equal keys come in the order of their positions, so each row of the result is a prefix of
    the row's stable argsort.
  }];
  let arguments = (ins MW_Tensor:$keys);
  let results = (outs MW_Tensor:$result);
  let assemblyFormat = "$keys attr-dict `:` type($keys) `->` type($result)";
  let hasVerifier = 1;
}

def MW_KernelGroupOp : MW_KernelOp<"kernel_group", [SingleBlock, NoRegionArguments]> {
  let summary = "Kernels that share one launch, and run at the same time";
  let description = [{
    ```mlir
    %y, %z = mw.kernel_group -> tensor<8xf32>, tensor<4xf32> {
      %0 = mw.map_kernel [8] -> tensor<8xf32> {...}
      %1 = mw.map_kernel [4] -> tensor<4xf32> {...}
      mw.yield %0, %1 : tensor<8xf32>, tensor<4xf32>
    }
    ```
    Each kernel has one result, which is yielded in its order and has no other use.
  }];
  let results = (outs Variadic<MW_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`->` type($results) attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    auto getKernels() { return getOps<KernelOpInterface>(); }
    /// The result of the kernel that computes one of this op's results.
    ::mlir::Value getYielded(::mlir::Value result) {
      return getBody()->getTerminator()->getOperand(
          ::llvm::cast<::mlir::OpResult>(result).getResultNumber());
    }
  }];
}

defvar MW_InKernel = ParentOneOf<["MapKernelOp", "MatmulKernelOp", "AttentionKernelOp",
                                  "AttentionGradKernelOp", "ScatterKernelOp"]>;

def MW_LoadOp : MW_Op<"load", [Pure, MW_InKernel,
    TypesMatchWith<"the result is an element of the tensor", "tensor", "result",
                   "::llvm::cast<::mlir::ShapedType>($_self).getElementType()">]> {
  let summary = "The element of a tensor that belongs to the current point";
  let description = [{
    ```mlir
    %a = mw.load %table <[0, 1]> at %offset : tensor<96x32xf32>
    ```
    `at` adds an i64 number of elements to the access. The sum is within the tensor at every point of
    the domain.
  }];
  let arguments = (ins MW_Tensor:$tensor, MW_AccessAttr:$access, Optional<I64>:$dynamicOffset);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$tensor $access (`at` $dynamicOffset^)? attr-dict `:` type($tensor)";
}

def MW_IndexOp : MW_Op<"index", [Pure, MW_InKernel]> {
  let summary = "The value of an access at the current point, as an i64";
  let description = [{
    ```mlir
    %column = mw.index <[0, 1]>
    ```
  }];
  let arguments = (ins MW_AccessAttr:$access);
  let results = (outs I64:$result);
  let assemblyFormat = "$access attr-dict";
}
