// From MLIR to LLVM IR, and from there to an object.
#include "codegen/cpu/ObjectFile.h"

#include "support/Error.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"
#include "llvm/Transforms/Utils.h"

namespace mw::cpu {

using namespace mlir; // NOLINT(google-build-using-namespace)

void loadDialects(MLIRContext &context) {
  context.loadDialect<arith::ArithDialect, math::MathDialect, LLVM::LLVMDialect>();
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);
}

static LogicalResult lowerToLLVMDialect(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  ConversionConfig config;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return applyFullConversion(module, target, std::move(patterns), config);
}

static std::unique_ptr<llvm::Module> translate(ModuleOp module, llvm::LLVMContext &context) {
  std::string problem;
  ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &diagnostic) {
    if (problem.empty())
      problem = diagnostic.str();
  });
  std::unique_ptr<llvm::Module> result;
  if (succeeded(verify(module)) && succeeded(lowerToLLVMDialect(module)))
    result = translateModuleToLLVMIR(module, context, "kernels");
  if (!result)
    throw RunError("cannot generate CPU code: " + problem);
  return result;
}

/// The emitters tile, vectorise and hoist by themselves, and leave only tidying to be done.
static void addTidyingPasses(llvm::legacy::PassManager &passes) {
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
}

std::string compileToObject(ModuleOp module, const Machine &machine) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated = translate(module, context);
  std::unique_ptr<llvm::TargetMachine> target(hostBackEnd().createTargetMachine(
      hostTriple(), machine.cpu, machine.features, {}, llvm::Reloc::PIC_));
  translated->setTargetTriple(hostTriple());
  translated->setDataLayout(target->createDataLayout());

  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  addTidyingPasses(passes);
  if (target->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    throw RunError("this build of LLVM cannot write objects for " + hostTriple().str());
  passes.run(*translated);
  return std::string(object);
}

} // namespace mw::cpu
