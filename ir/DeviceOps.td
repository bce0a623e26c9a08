// The ops that the compiler makes as it spreads a program over a mesh. Their text is not stable.

include "ir/ControlFlowOps.td"

def MW_ReshardOp : MW_Op<"reshard", [Pure]> {
  let summary = "The same tensor under the sharding in its result's type";
  let description = [{
    ```mlir
    %y = mw.reshard %x because "..."
        : tensor<8xf32, #mw.sharding<[tp]>> -> tensor<8xf32, #mw.sharding<[]>>
    ```
  }];
  let arguments = (ins MW_Tensor:$input, StrAttr:$cause);
  let results = (outs MW_Tensor:$result);
  let assemblyFormat = "$input `because` $cause attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def MW_DeviceIdOp : MW_Op<"device_id", [Pure]> {
  let summary = "The number of the device that runs the program";
  let results = (outs 0DTensorOf<[I64]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def MW_StartOp : MW_Op<"start", [Pure]> {
  let summary = "Begins a collective on this device's tile";
  let description = [{
    ```mlir
    %f = mw.start "all-gather" <[tp]> %x from [8] <[tp]> to [8] <[]> because "..."
        : tensor<4xf32> -> <tensor<8xf32>>
    ```
    The attributes are the fields of a `Collective`. Its axes are written as a sharding of rank 1.
  }];
  let arguments = (ins StrAttr:$kind, MW_ShardingAttr:$axes, MW_Tensor:$input,
                       DenseI64ArrayAttr:$fromShape, MW_ShardingAttr:$fromSharding,
                       DenseI64ArrayAttr:$toShape, MW_ShardingAttr:$toSharding,
                       OptionalAttr<DenseI64ArrayAttr>:$offsets, StrAttr:$cause);
  let results = (outs MW_FutureType:$future);
  let builders = [
    OpBuilder<(ins "::mlir::Value":$input, "const ::mw::Collective &":$collective,
                   "const ::mw::Mesh &":$mesh, "::llvm::StringRef":$cause)>];
  let assemblyFormat = [{
    $kind $axes $input `from` $fromShape $fromSharding `to` $toShape $toSharding
    (`shift` $offsets^)? `because` $cause attr-dict `:` type($input) `->` type($future)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{ Collective getCollective(const Mesh &mesh); }];
}

def MW_WaitOp : MW_Op<"wait", [Pure,
    TypesMatchWith<"the result is the future's tensor", "future", "result",
                   "::llvm::cast<::mw::FutureType>($_self).getTensor()">]> {
  let summary = "Waits for a collective, and gives its result";
  let arguments = (ins MW_FutureType:$future);
  let results = (outs MW_Tensor:$result);
  let assemblyFormat = "$future attr-dict `:` type($future)";
}

def MW_CopyOp : MW_Op<"copy", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The same tensor in other memory";
  let arguments = (ins MW_Tensor:$input);
  let results = (outs MW_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

def MW_StageLoopOp : MW_RegionOp<"stage_loop", ["eraseEdgeOperand"], [MW_Loop, AttrSizedOperandSegments]> {
  let summary = "A loop of which each stage of a pipeline runs only the iterations that are its turn";
  let description = [{
    ```mlir
    %y, %saved = mw.stage_loop "layers" of [4, 32, 1, 8, 1, 1] carry(%x : tensor<64xf32>)
        update(%old : tensor<8x64xf32>) slice(%w : tensor<8x64xf32>) -> tensor<64xf32>, tensor<8x64xf32> {
    ^bb0(%carried: tensor<64xf32>, %replaced: tensor<64xf32>, %weight: tensor<64xf32>):
      %next = arith.mulf %carried, %weight : tensor<64xf32>
      mw.yield %next, %carried : tensor<64xf32>, tensor<64xf32>
    }
    ```
    The attributes are the fields of a `StageLoop` and of its `PipelineSchedule`. Carries and slices are
    those of `mw.scan`. An iteration also replaces its slice of each updated operand, whose other
    slices stay as they were.
  }];
  let arguments = (ins StrAttr:$over, DenseI64ArrayAttr:$pipeline, UnitAttr:$backward,
                       Variadic<MW_Tensor>:$inits, Variadic<MW_Tensor>:$updated,
                       Variadic<MW_Tensor>:$sliced);
  let regions = (region SizedRegion<1>:$region);
  let builders = [
    // Makes a body with its arguments and no terminator.
    OpBuilder<(ins "const ::mw::StageLoop &":$loop, "::mlir::ValueRange":$inits,
                   "::mlir::ValueRange":$updated, "::mlir::ValueRange":$sliced)>];
  let assemblyFormat = [{
    $over `of` $pipeline (`backward` $backward^)? (`carry` `(` $inits^ `:` type($inits) `)`)?
    (`update` `(` $updated^ `:` type($updated) `)`)? (`slice` `(` $sliced^ `:` type($sliced) `)`)?
    (`->` type($results)^)? attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{ StageLoop getLoop(); }];
}
