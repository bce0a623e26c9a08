#include "frontends/stablehlo/Effects.h"

#include "frontends/stablehlo/syntax/Attributes.h"

#include "mlir/IR/AttrTypeSubElements.h"

namespace mw::stablehlo {

static bool isToken(Type type) {
  auto opaque = dyn_cast<OpaqueType>(type);
  return opaque && opaque.getDialectNamespace() == "stablehlo" && opaque.getTypeData() == "token";
}

/// Such as `xla_ffi_python_cpu_callback`. There is one for each platform and calling convention.
static bool isPythonCallback(Operation *op) {
  StringRef target = findWord(op, "call_target_name");
  return target.starts_with("xla_") && target.contains("_python_") && target.ends_with("_callback");
}

static void replaceByNewToken(Value token, OpBuilder builder) {
  token.replaceAllUsesWith(builder
                               .create(token.getLoc(),
                                       builder.getStringAttr("stablehlo.create_token"), {},
                                       token.getType())
                               ->getResult(0));
}

static llvm::BitVector findTokens(TypeRange types) {
  llvm::BitVector tokens;
  for (Type type : types)
    tokens.push_back(isToken(type));
  return tokens;
}

static void eraseTokensFromSignature(func::FuncOp entry) {
  if (!entry.getBody().hasOneBlock() || entry.front().empty() ||
      !isa<func::ReturnOp>(entry.front().back()))
    return;
  for (BlockArgument argument : entry.getArguments())
    if (isToken(argument.getType()))
      replaceByNewToken(argument, OpBuilder::atBlockBegin(&entry.front()));
  llvm::BitVector results = findTokens(entry.getResultTypes());
  entry.front().back().eraseOperands(results);
  // These fail only for kinds of function whose types cannot be rebuilt.
  (void)entry.eraseResults(results);
  (void)entry.eraseArguments(findTokens(entry.getArgumentTypes()));
}

void dropEffects(ModuleOp source, func::FuncOp entry, ImportNotes &notes, Location place) {
  bool hasTokens = false;
  source.walk([&](Operation *op) {
    hasTokens |=
        llvm::any_of(op->getOperandTypes(), isToken) || llvm::any_of(op->getResultTypes(), isToken);
    if (!llvm::all_of(op->getResultTypes(), isToken) || !isPythonCallback(op))
      return;
    notes.add(findPlace(op->getLoc(), place),
              "jax.debug.print and other callbacks without results are dropped: a compiled program "
              "cannot call Python");
    for (Value token : op->getResults())
      replaceByNewToken(token, OpBuilder(op));
    op->erase();
  });
  eraseTokensFromSignature(entry);
  if (!hasTokens)
    return;

  AttrTypeReplacer replacer;
  replacer.addReplacement([](OpaqueType type) -> Type {
    return isToken(type) ? RankedTensorType::get({0}, IntegerType::get(type.getContext(), 1))
                         : Type(type);
  });
  replacer.recursivelyReplaceElementsIn(source, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

} // namespace mw::stablehlo
