// The dialect, with its attributes and types.

#ifndef MW_IR_BASE_TD
#define MW_IR_BASE_TD

include "ir/Interfaces.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_Dialect : Dialect {
  let name = "mw";
  let cppNamespace = "::mw";
  let summary = "Tensor programs over logical axes, and what they become on a mesh";
  let description = [{
    A program is a module with a function over ranked tensors of static shape. Elementwise work is
    written with `arith` and `math`; this dialect has the rest.

    The function's arguments and results may carry these attributes:

    | Attribute | Meaning |
    |---|---|
    | `mw.name = "input_ids"` | The name in tensor files |
    | `mw.axes = #mw.axes<batch, length>` | Logical names, which the rules turn into a sharding |
    | `mw.sharding = #mw.sharding<[dp], []>` | A sharding given outright |
    | `mw.weight = array<i64: 96, 64>` | It comes from the checkpoint, where it has this shape |
    | `mw.range = array<i64: 0, 96, -100>` | Values are from 0 to 95, or -100 |
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{ void registerAttributes(); }];
}

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

class MW_Attr<string name, string attrMnemonic> : AttrDef<MW_Dialect, name> {
  let mnemonic = attrMnemonic;
  let hasCustomAssemblyFormat = 1;
}

def MW_AxesAttr : MW_Attr<"Axes", "axes"> {
  let summary = "A logical name for each dimension";
  let description = [{ `#mw.axes<batch, length, _>`, where `_` is a dimension without a name. }];
  let parameters = (ins ArrayRefParameter<"::mlir::StringAttr">:$names);
  let builders = [AttrBuilder<(ins "::llvm::ArrayRef<std::string>":$names)>];
  let extraClassDeclaration = [{
    /// Empty for a dimension without a name.
    std::vector<std::string> strings() const;
  }];
}

def MW_ShardingAttr : MW_Attr<"Sharding", "sharding"> {
  let summary = "The mesh axes that shard each dimension";
  let description = [{
    `#mw.sharding<[dp], [sp zigzag, tp:(1)2], [] partial sum [fsdp]>` shards the first dimension
    over dp, and the second over sp in zigzag order and then over a half of tp. Each device
    holds one term of a sum over fsdp.
  }];
  let parameters = (ins "::mw::NamedSharding":$named);
  let builders = [AttrBuilder<(ins "const ::mw::Sharding &":$sharding, "const ::mw::Mesh &":$mesh), [{
    return $_get($_ctxt, NamedSharding::of(sharding, mesh));
  }]>];
  let extraClassDeclaration = [{
    /// The sharding on `mesh`, which must fit it.
    Sharding on(const Mesh &mesh) const { return getNamed().on(mesh); }
  }];
}

def MW_AccessAttr : MW_Attr<"Access", "access"> {
  let summary = "Where a kernel finds an operand's elements";
  let description = [{
    `<[64, 0, 1] + 16>`: at point (i, j, k) of the kernel's domain, the element 16 + 64 i + k of the
    operand's row-major order. Strides may be zero or negative.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$strides, "int64_t":$offset);
}

class MW_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mw";
}

def MW_Reduction : MW_Enum<"Reduction", "a way to combine elements", [
  I32EnumCase<"Sum", 0, "sum">, I32EnumCase<"Max", 1, "max">, I32EnumCase<"Min", 2, "min">]>;
def MW_ReductionAttr : EnumAttr<MW_Dialect, MW_Reduction, "reduction">;

def MW_CodeType : MW_Enum<"CodeType", "a narrow type of weights", [
  I32EnumCase<"Int8", 0, "int8">, I32EnumCase<"Int4", 1, "int4">,
  I32EnumCase<"E4M3", 2, "e4m3">, I32EnumCase<"E2M1", 3, "e2m1">]>;
def MW_CodeTypeAttr : EnumAttr<MW_Dialect, MW_CodeType, "code_type">;

def MW_ScoreDim : MW_Enum<"ScoreDim", "a dimension of attention's scores", [
  I32EnumCase<"Batch", 0, "batch">, I32EnumCase<"Head", 1, "head">,
  I32EnumCase<"Group", 2, "group">, I32EnumCase<"Query", 3, "query">,
  I32EnumCase<"Key", 4, "key">]>;
def MW_ScoreDimAttr : EnumAttr<MW_Dialect, MW_ScoreDim, "score_dim">;

//===------------------------------------------------------------------------------------------===//
// Types
//===------------------------------------------------------------------------------------------===//

def MW_Tensor : Type<CPred<"::mw::isSupportedTensor($_self)">,
                     "a tensor of up to 16 fixed, nonzero sizes and 2^48 elements of i1, i8, i16, "
                     "i32, i64, f16, bf16, f32 or f64", "::mlir::RankedTensorType">;

def MW_FutureType : TypeDef<MW_Dialect, "Future"> {
  let mnemonic = "future";
  let summary = "A tensor that is still on its way";
  let parameters = (ins "::mlir::RankedTensorType":$tensor);
  let assemblyFormat = "`<` $tensor `>`";
}

//===------------------------------------------------------------------------------------------===//
// Ops
//===------------------------------------------------------------------------------------------===//

class MW_Op<string mnemonic, list<Trait> traits = []> : Op<MW_Dialect, mnemonic, traits>;

// For an op's list of traits. The op defines the interface's methods beside its verifier.
defvar MW_Differentiable = DeclareOpInterfaceMethods<MW_DifferentiableOpInterface>;
defvar MW_Decomposable = DeclareOpInterfaceMethods<MW_DecomposableOpInterface>;

/// A pure op on whole tensors, which has a factor rule and a verifier.
class MW_TensorOp<string mnemonic, list<Trait> traits = []>
    : MW_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<MW_FactorOpInterface>]> {
  let results = (outs MW_Tensor:$result);
  let hasVerifier = 1;
}

#endif
