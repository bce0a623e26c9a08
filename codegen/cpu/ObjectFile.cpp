// From MLIR to LLVM IR, and from there to objects.
#include "codegen/cpu/ObjectFile.h"

#include "runtime/SystemCores.h"
#include "support/Error.h"

#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"
#include "llvm/Transforms/Utils.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

namespace mw::cpu {

using namespace mlir; // NOLINT(google-build-using-namespace)

/// Several times what it costs to set LLVM up for one more object.
static constexpr int64_t kOpsInObject = 5000;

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

namespace {

/// Leaves out what takes a third of LLVM's time for at most a few percent of a kernel's: the
/// emitters' hot loops have few addresses, and come in an order that fits the registers.
class LeanPassManager : public llvm::legacy::PassManager {
public:
  void add(llvm::Pass *given) override {
    std::unique_ptr<llvm::Pass> pass(given);
    const llvm::PassInfo *info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (!info ||
        !llvm::is_contained({"canon-freeze", "loop-reduce", "machine-scheduler", "post-RA-sched"},
                            info->getPassArgument()))
      PassManager::add(pass.release());
  }
};

} // namespace

/// LLVM 22's x86 back end moves the zeroing of a vector's upper lanes from a quotient to its
/// operands, which leaves 0 / 0 there. A fence stops that, and is no instruction.
static void fenceQuotients(llvm::Module &module) {
  for (llvm::Function &function : module) {
    for (llvm::Instruction &step : llvm::instructions(function)) {
      if (step.getOpcode() != llvm::Instruction::FDiv || !step.getType()->isVectorTy())
        continue;
      llvm::Value *fence =
          llvm::IRBuilder<>(step.getNextNode()).CreateArithmeticFence(&step, step.getType());
      step.replaceUsesWithIf(fence, [&](llvm::Use &use) { return use.getUser() != fence; });
    }
  }
}

/// The emitters tile, vectorise and hoist by themselves, and leave only tidying to be done.
static void addTidyingPasses(llvm::legacy::PassManager &passes) {
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  passes.add(llvm::createLICMPass());
}

/// Moves the functions, in order, to modules that declare what they call in the others.
static std::vector<OwningOpRef<ModuleOp>> split(ModuleOp module) {
  std::vector<OwningOpRef<ModuleOp>> parts;
  llvm::StringMap<LLVM::LLVMFuncOp> functions;
  int64_t room = 0;
  for (auto function : llvm::make_early_inc_range(module.getOps<LLVM::LLVMFuncOp>())) {
    if (room <= 0) {
      parts.emplace_back(ModuleOp::create(module.getLoc()));
      room = kOpsInObject;
    }
    function->remove();
    parts.back()->push_back(functions[function.getName()] = function);
    function.walk([&](Operation *) { --room; });
  }
  for (OwningOpRef<ModuleOp> &part : parts) {
    SymbolTable symbols(*part);
    part->walk([&](LLVM::CallOp call) {
      if (!symbols.lookup(*call.getCallee()))
        symbols.insert(functions.at(*call.getCallee())->cloneWithoutRegions());
    });
  }
  if (parts.empty())
    parts.emplace_back(ModuleOp::create(module.getLoc()));
  return parts;
}

/// Empty if LLVM cannot write objects.
static std::string compileToObject(llvm::Module &module, const llvm::Target &backEnd,
                                   const CpuSubtarget &subtarget) {
  std::unique_ptr<llvm::TargetMachine> target(backEnd.createTargetMachine(
      hostTriple(), subtarget.cpu, subtarget.features, {}, llvm::Reloc::PIC_));
  module.setTargetTriple(hostTriple());
  module.setDataLayout(target->createDataLayout());
  if (hostTriple().isX86())
    fenceQuotients(module);

  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  LeanPassManager passes;
  // This comes first. Otherwise the tidying passes create a generic target, which has no masked
  // loads and no gathers.
  passes.add(llvm::createTargetTransformInfoWrapperPass(target->getTargetIRAnalysis()));
  addTidyingPasses(passes);
  if (!target->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    passes.run(module);
  return std::string(object);
}

// MLIR's context serves one thread, so this one translates while the others compile.
std::vector<std::string> compileToObjects(ModuleOp module, const CpuSubtarget &subtarget) {
  const llvm::Target &backEnd = hostBackEnd();
  std::vector<OwningOpRef<ModuleOp>> parts = split(module);
  std::vector<llvm::LLVMContext> contexts(parts.size());
  std::vector<std::unique_ptr<llvm::Module>> translated(parts.size());
  std::vector<std::string> objects(parts.size());
  llvm::DefaultThreadPool pool(llvm::hardware_concurrency(usableCores()));
  for (size_t index = 0; index < parts.size(); ++index) {
    translated[index] = translate(*parts[index], contexts[index]);
    pool.async(
        [&, index] { objects[index] = compileToObject(*translated[index], backEnd, subtarget); });
  }
  pool.wait();
  if (llvm::is_contained(objects, ""))
    throw RunError("this build of LLVM cannot write objects for " + hostTriple().str());
  return objects;
}

} // namespace mw::cpu
