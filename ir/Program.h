// What a module says about itself: its entry function, signature, mesh and rules.
#pragma once

#include "ir/Ops.h"
#include "runtime/tensors/TensorSpec.h"
#include "sharding/Rules.h"

namespace mw {

/// Attributes of a function's arguments and results; the dialect's description has their meaning.
constexpr llvm::StringLiteral kNameAttr = "mw.name";
constexpr llvm::StringLiteral kAxesAttr = "mw.axes";
constexpr llvm::StringLiteral kShardingAttr = "mw.sharding";
constexpr llvm::StringLiteral kWeightAttr = "mw.weight";
constexpr llvm::StringLiteral kRangeAttr = "mw.range";
constexpr llvm::StringLiteral kUnsignedAttr = "mw.unsigned";
/// On a constraint: the dimensions that propagation may shard further.
constexpr llvm::StringLiteral kOpenAttr = "mw.open";
/// On a function: its annotations are only hints, and further names are to be inferred.
constexpr llvm::StringLiteral kInferAxesAttr = "mw.infer_axes";

/// Registers `mw`, and what it needs of other dialects.
void registerDialects(DialectRegistry &registry);
/// A context, for one thread, with those dialects loaded.
std::unique_ptr<MLIRContext> createContext();

/// The function called `main`, or else the only public one. Null if there is no such function.
func::FuncOp getEntry(ModuleOp module);

/// Unnamed arguments are `arg0`, `arg1`, ... and unnamed results `result0`, ...
std::vector<TensorSpec> getArgumentSpecs(func::FuncOp function);
std::vector<TensorSpec> getResultSpecs(func::FuncOp function);

/// The mesh of the module that holds `op`, or one device if it has none.
Mesh getMesh(Operation *op);
void setMesh(ModuleOp module, const Mesh &mesh);

std::optional<Rules> getRules(ModuleOp module);
void setRules(ModuleOp module, const Rules &rules);

/// "model.mlir:12:8", or a name such as "model.layers.*.mlp.down_proj".
std::string formatLocation(Location location);

} // namespace mw
