// The ops that give a program its structure: the mesh, the rules and constraints.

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

def MW_ConstrainOp : MW_TensorOp<"constrain", [
    AllTypesMatch<["input", "result"]>, MW_Rearranges, MW_LinearOpInterface, MW_Differentiable]> {
  let summary = "The same tensor, sharded as the rules say for these names, or as given";
  let description = [{
    ```mlir
    %y = mw.constrain %x <batch, length, embed> : tensor<8x64x32xf32>
    %z = mw.constrain %x to <[dp], [], [tp]> : tensor<8x64x32xf32>
    ```
    There is a name or a list of axes for each dimension. With both, the names only label.
    The attribute `{mw.open = array<i64: 1>}` lets propagation shard the listed dimensions further.
  }];
  let arguments = (ins MW_Tensor:$input, OptionalAttr<MW_AxesAttr>:$axes,
                       OptionalAttr<MW_ShardingAttr>:$sharding);
  let hasCustomAssemblyFormat = 1;
}

def MW_YieldOp : MW_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a region of one of this dialect's ops";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
