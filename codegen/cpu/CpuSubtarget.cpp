// Asks LLVM what a processor can do.
#include "codegen/cpu/CpuSubtarget.h"

#include "runtime/cpu/Features.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

namespace mw::cpu {

using SubtargetInfo = std::unique_ptr<llvm::MCSubtargetInfo>;

llvm::Triple hostTriple() { return llvm::Triple(llvm::sys::getProcessTriple()); }

const llvm::Target &hostBackEnd() {
  static const llvm::Target *const backEnd = [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(hostTriple(), error);
  }();
  if (!backEnd)
    throw RunError("this build of LLVM cannot generate code for " + hostTriple().str());
  return *backEnd;
}

static SubtargetInfo infoOf(llvm::StringRef cpu, llvm::StringRef features) {
  return SubtargetInfo(hostBackEnd().createMCSubtargetInfo(hostTriple(), cpu, features));
}

static std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return join(features, ",");
}

static void requireKnown(const std::string &cpu) {
  SubtargetInfo generic = infoOf("", "");
  if (generic->isCPUStringValid(cpu))
    return;
  std::vector<std::string> known{"native"};
  for (const llvm::SubtargetSubTypeKV &processor : generic->getAllProcessorDescriptions())
    known.emplace_back(processor.Key);
  throw InputError("--arch: '" + cpu + "' is not a CPU architecture" + suggestion(cpu, known));
}

CpuSubtarget CpuSubtarget::named(std::string_view arch) {
  if (arch == kEmulated) {
    CpuSubtarget host = named("native");
    host.vectorBytes = 64;
    host.vectorRegisters = 32;
    host.dotsBF16 = host.isEmulated = true;
    return host;
  }
  bool native = arch.empty() || arch == "native";
  CpuSubtarget subtarget;
  subtarget.cpu = native ? llvm::sys::getHostCPUName().str() : std::string(arch);
  subtarget.features = native ? hostFeatures() : "";
  requireKnown(subtarget.cpu);

  if (hostTriple().isAArch64()) {
    subtarget.vectorRegisters = 32;
    subtarget.convertsF16 = true;
  }
  if (!hostTriple().isX86())
    return subtarget;

  SubtargetInfo info = infoOf(subtarget.cpu, subtarget.features);
  if (!info->checkFeatures("+64bit"))
    throw InputError("--arch: '" + subtarget.cpu + "' is a 32-bit CPU; use x86-64 or a later one");
  if (info->checkFeatures("+avx"))
    subtarget.vectorBytes = 32;
  if (info->checkFeatures("+avx512f")) {
    subtarget.vectorBytes = 64;
    subtarget.vectorRegisters = 32;
  }
  subtarget.cheapMasks = info->checkFeatures("+avx512bw");
  subtarget.dotsBF16 = info->checkFeatures("+avx512bf16");
  subtarget.convertsF16 = info->checkFeatures("+f16c");
  return subtarget;
}

std::vector<std::string> CpuSubtarget::requiredFeatures() const {
  std::vector<std::string> required{hostFamily()};
  for (const auto &feature : infoOf(cpu, features)->getEnabledProcessorFeatures())
    if (isKernelFeature(feature.Key))
      required.emplace_back(feature.Key);
  return required;
}

} // namespace mw::cpu
