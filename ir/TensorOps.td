// The ops on whole tensors, other than attention.

include "ir/Base.td"

defvar MW_InputToResult = "attr-dict `:` type($input) `->` type($result)";

def MW_EinsumOp : MW_TensorOp<"einsum", [MW_Contraction, MW_Differentiable]> {
  let summary = "Multiplies two tensors, and sums over the letters that the result lacks";
  let description = [{
    ```mlir
    %q = mw.einsum "ble,ehd->blhd" %x, %w
        : tensor<2x64x32xbf16>, tensor<32x4x8xbf16> -> tensor<2x64x4x8xbf16>
    ```
    Each letter has one size, stands at most once in a tensor, and stands in at least two of the
    three. The operands hold one float type and the result any. Sums are taken in at least f32.
  }];
  let arguments = (ins StrAttr:$spec, MW_Tensor:$lhs, MW_Tensor:$rhs);
  let assemblyFormat = [{
    $spec $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let extraClassDeclaration = [{ Subscripts getSubscripts() { return Subscripts(getSpec()); } }];
}

def MW_GroupedMatmulOp : MW_TensorOp<"grouped_matmul", [MW_Contraction, MW_Differentiable]> {
  let summary = "Multiplies each row by the matrix of its own group, such as its expert";
  let description = [{
    ```mlir
    %h = mw.grouped_matmul "le,xme->lkm" %x, %up by "lk" %experts
        : tensor<64x32xf32>, tensor<8x48x32xf32>, tensor<64x2xi32> -> tensor<64x2x48xf32>
    %y = mw.grouped_matmul "lkm,xem->le" %h, %down by "lk" %experts
        : tensor<64x2x48xf32>, tensor<8x32x48xf32>, tensor<64x2xi32> -> tensor<64x32xf32>
    %g = mw.grouped_matmul "lkm,le->xme" %h, %x by "lk" %experts
        : tensor<64x2x48xf32>, tensor<64x32xf32>, tensor<64x2xi32> -> tensor<8x48x32xf32>
    ```
    The integers after `by` give each *row* a group, in any order. A row whose integer is out of range
    has none, and its products are 0. The op is the einsum with their one-hot encoding as a third
    operand, but its arithmetic is only that of each row with one group.

    One tensor, the second operand or the result, begins with the groups' letter and has no letter of
    the rows. The other two begin with the rows' letters: one with all of them, and the other with at
    least the first. Every other letter stands in exactly two tensors. Types are as for `mw.einsum`.

    The groups may be sharded over the same mesh axes as the rows, which then travel to their groups.
  }];
  let arguments = (ins StrAttr:$spec, MW_Tensor:$lhs, MW_Tensor:$rhs, StrAttr:$rowLetters,
                       MW_Tensor:$groups);
  let assemblyFormat = [{
    $spec $lhs `,` $rhs `by` $rowLetters $groups attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($groups) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Subscripts getSubscripts() { return Subscripts(getSpec()); }
    /// Whether the result has the groups, each a sum over its rows, as a weight's gradient does.
    bool sumsRows();
    /// The second operand or the result, whichever has the groups.
    ::mlir::Value getGrouped() { return sumsRows() ? getResult() : getRhs(); }
    /// How many of the rows' letters a tensor's letters begin with.
    size_t countRowDims(::llvm::StringRef letters);
  }];
}

def MW_DequantizeOp : MW_TensorOp<"dequantize", [MW_Cheap]> {
  let summary = "Widens groups of narrow codes, and multiplies each group by its scale";
  let description = [{
    ```mlir
    %w = mw.dequantize int4 %codes, %scales
        : tensor<96x4x16xi8>, tensor<96x4xbf16> -> tensor<96x4x2x16xf32>
    ```
    The last dimension of the codes has the bytes of one group. A byte holds one `int8` or `e4m3`, or
    two `int4` or `e2m1`. The result has a dimension for those before its last, with the low half of a
    byte first. An `e4m3` is never NaN: that code is 480. A scale is a float, or an i8 that is the
    exponent field of an f32. Scales have no gradient.

    Where the result is needed under another sharding, the codes and the scales move instead. A matmul
    that takes it as its second operand widens the codes as it reads them.
  }];
  let arguments = (ins MW_CodeTypeAttr:$codeType, MW_Tensor:$codes, MW_Tensor:$scales);
  let assemblyFormat = [{
    $codeType $codes `,` $scales attr-dict `:` type($codes) `,` type($scales) `->` type($result)
  }];
  let extraClassDeclaration = [{
    static int64_t codesInByte(CodeType type) {
      return type == CodeType::Int4 || type == CodeType::E2M1 ? 2 : 1;
    }
    /// The value, in at least f32, of code number `place` in `byte`. The three are scalars, or
    /// tensors of one shape.
    ::mlir::Value widen(::mw::TensorBuilder &b, ::mlir::Value byte, ::mlir::Value place,
                        ::mlir::Value scale);
    /// The result, from elementwise ops and broadcasts.
    ::mlir::Value expand(::mw::TensorBuilder &b);
  }];
}

def MW_GatherOp : MW_TensorOp<"gather", [MW_Pointwise, MW_Differentiable]> {
  let summary = "Looks elements up along the one letter of the table that the result lacks";
  let description = [{
    ```mlir
    %x = mw.gather "ve,bl->ble" %embeddings, %ids
        : tensor<96x32xf32>, tensor<2x64xi64> -> tensor<2x64x32xf32>
    %picked = mw.gather "blv,bl->bl" %logits, %labels
        : tensor<2x64x96xf32>, tensor<2x64xi64> -> tensor<2x64xf32>
    ```
    The indices are integers, whose letters all stand in the result. An index that is out of range
    is clamped into it.
  }];
  let arguments = (ins StrAttr:$spec, MW_Tensor:$table, MW_Tensor:$indices);
  let assemblyFormat = [{
    $spec $table `,` $indices attr-dict `:` type($table) `,` type($indices) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Subscripts getSubscripts() { return Subscripts(getSpec()); }
    /// The dimension of the table that the indices run along.
    size_t getIndexedDim();
  }];
}

def MW_ScatterOp : MW_TensorOp<"scatter", [MW_FusesOperands, MW_Differentiable]> {
  let summary = "Combines updates into the places that their indices name: a gather, transposed";
  let description = [{
    ```mlir
    %table = mw.scatter sum "ble,bl->ve" %updates, %ids
        : tensor<2x64x32xf32>, tensor<2x64xi64> -> tensor<96x32xf32>
    ```
    The indices run along the one letter of the result that the updates lack. Their letters are the
    updates' too, and include all that the result lacks. An index that is out of range is clamped into
    it. A place that no index names holds 0, the lowest value or the highest. The elements are not i1.
  }];
  let arguments = (ins MW_ReductionAttr:$reduction, StrAttr:$spec, MW_Tensor:$updates,
                       MW_Tensor:$indices);
  let assemblyFormat = [{
    $reduction $spec $updates `,` $indices attr-dict
    `:` type($updates) `,` type($indices) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Subscripts getSubscripts() { return Subscripts(getSpec()); }
    /// The dimension of the result that the indices run along.
    size_t getIndexedDim();
  }];
}

def MW_UpdateOp : MW_TensorOp<"update", [AllTypesMatch<["table", "result"]>, MW_FusesOperands]> {
  let summary = "A table with new elements in the places that their indices name";
  let description = [{
    ```mlir
    %next = mw.update "bld,bl->bsd" %rows, %slots into %cache
        : tensor<2x1x8xf32>, tensor<2x1xi64> -> tensor<2x64x8xf32>
    ```

    The letters are as for `mw.scatter`. An update whose index is out of range is dropped, and of
    several for one place the last stays. It has no gradient.
  }];
  let arguments = (ins StrAttr:$spec, MW_Tensor:$updates, MW_Tensor:$indices, MW_Tensor:$table);
  let assemblyFormat = [{
    $spec $updates `,` $indices `into` $table attr-dict
    `:` type($updates) `,` type($indices) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Subscripts getSubscripts() { return Subscripts(getSpec()); }
    /// The dimension of the result that the indices run along.
    size_t getIndexedDim();
  }];
}

def MW_IotaOp : MW_TensorOp<"iota", [MW_Cheap, MW_Pointwise]> {
  let summary = "Each element's index along one dimension";
  let description = [{
    ```mlir
    %positions = mw.iota 1 : tensor<2x64xi64>
    ```
  }];
  let arguments = (ins I64Attr:$dim);
  let assemblyFormat = "$dim attr-dict `:` type($result)";
}

def MW_BroadcastOp : MW_TensorOp<"broadcast", [MW_Cheap, MW_ViewOpInterface, MW_Differentiable]> {
  let summary = "Repeats a tensor along new dimensions";
  let description = [{
    ```mlir
    %y = mw.broadcast %bias [2] : tensor<32xf32> -> tensor<2x64x32xf32>
    ```
    Dimension i of the input becomes dimension `dims[i]` of the result. These are distinct, in any
    order, and keep their size unless it is 1.
  }];
  let arguments = (ins MW_Tensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = !strconcat("$input $dims ", MW_InputToResult);
}

def MW_TransposeOp : MW_TensorOp<"transpose", [
    MW_Rearranges, MW_LinearOpInterface, MW_ViewOpInterface, MW_Differentiable]> {
  let summary = "Reorders dimensions";
  let description = [{
    ```mlir
    %y = mw.transpose %x [2, 0, 1] : tensor<2x3x4xf32> -> tensor<4x2x3xf32>
    ```
    Dimension i of the result is dimension `permutation[i]` of the input.
  }];
  let arguments = (ins MW_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = !strconcat("$input $permutation ", MW_InputToResult);
}

def MW_ReshapeOp : MW_TensorOp<"reshape", [
    MW_Rearranges, MW_LinearOpInterface, MW_Differentiable,
    DeclareOpInterfaceMethods<MW_ViewOpInterface, ["isView"]>]> {
  let summary = "The same elements in the same row-major order, under another shape";
  let description = [{
    ```mlir
    %y = mw.reshape %x : tensor<64x32xf32> -> tensor<64x4x8xf32>
    ```
  }];
  let arguments = (ins MW_Tensor:$input);
  let assemblyFormat = !strconcat("$input ", MW_InputToResult);
}

def MW_ReverseOp : MW_TensorOp<"reverse", [
    AllTypesMatch<["input", "result"]>, MW_Rearranges, MW_Differentiable,
    DeclareOpInterfaceMethods<MW_ViewOpInterface, ["indexOperand"]>]> {
  let summary = "Reverses the order of the elements along some dimensions";
  let description = [{
    ```mlir
    %y = mw.reverse %x [1] : tensor<64x2x4xf32>
    ```
  }];
  let arguments = (ins MW_Tensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$input $dims attr-dict `:` type($input)";
}

def MW_SliceOp : MW_TensorOp<"slice", [
    MW_Rearranges, MW_Differentiable,
    DeclareOpInterfaceMethods<MW_ViewOpInterface, ["indexOperand"]>]> {
  let summary = "A box of the result's shape, from the given offsets on";
  let description = [{
    ```mlir
    %y = mw.slice %x [0, 1] : tensor<2x64xf32> -> tensor<2x63xf32>
    ```
    The box must be within the input.
  }];
  let arguments = (ins MW_Tensor:$input, DenseI64ArrayAttr:$offsets);
  let assemblyFormat = !strconcat("$input $offsets ", MW_InputToResult);
}

def MW_PadOp : MW_TensorOp<"pad", [
    MW_Cheap, MW_Pointwise, MW_Differentiable,
    DeclareOpInterfaceMethods<MW_LinearOpInterface, ["isLinear"]>]> {
  let summary = "Puts a tensor at the given offsets of a constant one";
  let description = [{
    ```mlir
    %next = mw.pad %labels [0, -1] fill -100 : i64 : tensor<2x64xi64> -> tensor<2x64xi64>
    ```
    Element i of the result is element i - offsets of the input where there is one, and otherwise
    `fill`. Offsets may be negative and the input may overhang, so this is also a shift.
  }];
  let arguments = (ins MW_Tensor:$input, DenseI64ArrayAttr:$offsets, TypedAttrInterface:$fill);
  let assemblyFormat = !strconcat("$input $offsets `fill` $fill ", MW_InputToResult);
}

def MW_RollOp : MW_TensorOp<"roll", [AllTypesMatch<["input", "result"]>, MW_Differentiable]> {
  let summary = "Moves the elements along a dimension, and those that leave its end come in at its start";
  let description = [{
    ```mlir
    %y = mw.roll %x along 0 by 1 : tensor<4x64xf32>
    ```
    Element i goes to i + `distance`, which is from 0 to below the dimension's size. With one index on each
    device, this is a collective permute.
  }];
  let arguments = (ins MW_Tensor:$input, I64Attr:$dim, I64Attr:$distance);
  let assemblyFormat = "$input `along` $dim `by` $distance attr-dict `:` type($input)";
}

def MW_ConcatOp : MW_TensorOp<"concat", [MW_Decomposable]> {
  let summary = "Joins tensors along a dimension";
  let description = [{
    ```mlir
    %z = mw.concat %x, %y along 1 : tensor<2x3xf32>, tensor<2x5xf32> -> tensor<2x8xf32>
    ```
  }];
  let arguments = (ins Variadic<MW_Tensor>:$inputs, I64Attr:$dim);
  let assemblyFormat = "$inputs `along` $dim attr-dict `:` type($inputs) `->` type($result)";
}

def MW_ReduceOp : MW_TensorOp<"reduce", [
    MW_FusesOperands, MW_Differentiable,
    DeclareOpInterfaceMethods<MW_LinearOpInterface, ["isLinear"]>]> {
  let summary = "The sum, maximum or minimum over some dimensions, which the result lacks";
  let description = [{
    ```mlir
    %y = mw.reduce sum %x [2] : tensor<2x64x32xf32> -> tensor<2x64xf32>
    ```
    Integers are signed, and floats are summed in at least f32. A NaN gives NaN. On i1, `max` is
    "any" and `min` is "all", and there is no `sum`.
  }];
  let arguments = (ins MW_ReductionAttr:$reduction, MW_Tensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = !strconcat("$reduction $input $dims ", MW_InputToResult);
}

def MW_CumsumOp : MW_TensorOp<"cumsum", [
    AllTypesMatch<["input", "result"]>, MW_FusesOperands, MW_Differentiable, MW_Decomposable]> {
  let summary = "The running sum along a dimension, each element included in its own";
  let description = [{
    ```mlir
    %documents = mw.cumsum %starts along 1 : tensor<2x64xi32>
    ```
    With `reverse` after the dimension, it runs from the last element to the first.
  }];
  let arguments = (ins MW_Tensor:$input, I64Attr:$dim, UnitAttr:$reverse);
  let assemblyFormat = "$input `along` $dim (`reverse` $reverse^)? attr-dict `:` type($input)";
}

def MW_SoftmaxOp : MW_TensorOp<"softmax", [AllTypesMatch<["input", "result"]>, MW_Decomposable]> {
  let summary = "exp(x - max x) over its sum along a dimension, computed in at least f32";
  let description = [{
    ```mlir
    %p = mw.softmax %scores along 3 : tensor<2x4x64x64xf32>
    ```
  }];
  let arguments = (ins MW_Tensor:$input, I64Attr:$dim);
  let assemblyFormat = "$input `along` $dim attr-dict `:` type($input)";
}

def MW_SortOp : MW_Op<"sort", [Pure, MW_Differentiable, DeclareOpInterfaceMethods<MW_FactorOpInterface>,
    RangedTypesMatchWith<"each result is like its operand", "inputs", "results", "$_self">]> {
  let summary = "Sorts tensors together along a dimension";
  let description = [{
    ```mlir
    %experts, %rows = mw.sort %ids, %positions along 0 : tensor<64xi32>, tensor<64xi64>
    %a, %b = mw.sort %major, %minor along 1 keys 2 descending : tensor<2x9xi32>, tensor<2x9xf32>
    ```
    The operands have one shape, and all are reordered alike. The first is the key. With `keys n` the
    first n are, and each breaks the ties of those before it. The sort is stable, also when `descending`.
    Integers are signed, false is less than true, -0 equals 0, and a NaN is greater than every number.
  }];
  let arguments = (ins Variadic<MW_Tensor>:$inputs, I64Attr:$dim,
                       DefaultValuedAttr<I64Attr, "1">:$keys, UnitAttr:$descending);
  let results = (outs Variadic<MW_Tensor>:$results);
  let assemblyFormat = [{
    $inputs `along` $dim (`keys` $keys^)? (`descending` $descending^)? attr-dict `:` type($inputs)
  }];
  let hasVerifier = 1;
}

def MW_TopKOp : MW_TensorOp<"top_k", [MW_Differentiable]> {
  let summary = "The k largest elements along a dimension, largest first, and their indices";
  let description = [{
    ```mlir
    %best, %ids = mw.top_k %logits along 1 : tensor<2x96xf32> -> tensor<2x4xf32>, tensor<2x4xi64>
    ```
    k is the results' size along the dimension. Elements compare as in `mw.sort`, and of equal ones the
    first comes first. With `smallest` after the dimension, it gives the k smallest, smallest first. The
    indices are i32 or i64. If the dimension is sharded, each device sends only its own best k.
  }];
  let arguments = (ins MW_Tensor:$input, I64Attr:$dim, UnitAttr:$smallest);
  let results = (outs MW_Tensor:$values, MW_Tensor:$indices);
  let assemblyFormat = [{
    $input `along` $dim (`smallest` $smallest^)? attr-dict
    `:` type($input) `->` type($values) `,` type($indices)
  }];
}

def MW_LogisticOp : MW_Op<"logistic", [Pure, Elementwise, SameOperandsAndResultType,
                                       MW_Differentiable, MW_Decomposable]> {
  let summary = "1 / (1 + exp(-x)) of each element, computed in at least f32";
  let description = [{
    ```mlir
    %gate = mw.logistic %x : tensor<2x64xf32>
    ```
    Its derivative is y (1 - y), which is finite everywhere; that of the formula is NaN where the
    exponential overflows. Like the ops of `math`, it also takes a scalar in an attention's region.
  }];
  let arguments = (ins AnyTypeOf<[AnyFloat, RankedTensorOf<[AnyFloat]>]>:$input);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def MW_SoftplusOp : MW_Op<"softplus", [Pure, Elementwise, SameOperandsAndResultType,
                                       MW_Differentiable, MW_Decomposable]> {
  let summary = "log(1 + exp(x)) of each element, computed in at least f32 and without overflow";
  let description = [{
    ```mlir
    %step = mw.softplus %x : tensor<2x64xf32>
    ```
    Its derivative is the logistic function, also at 0, where that of max(x, 0) + log1p(exp(-|x|))
    depends on how ties are broken.
  }];
  let arguments = (ins AnyTypeOf<[AnyFloat, RankedTensorOf<[AnyFloat]>]>:$input);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}
