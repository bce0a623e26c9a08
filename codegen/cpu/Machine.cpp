// Asks LLVM what a processor can do.
#include "codegen/cpu/Machine.h"

#include "runtime/cpu/Features.h"
#include "support/Error.h"
#include "support/Spelling.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

namespace mw::cpu {

using Subtarget = std::unique_ptr<llvm::MCSubtargetInfo>;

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

static Subtarget subtargetOf(llvm::StringRef cpu, llvm::StringRef features) {
  return Subtarget(hostBackEnd().createMCSubtargetInfo(hostTriple(), cpu, features));
}

static std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return join(features, ",");
}

static void requireKnown(const std::string &cpu) {
  Subtarget generic = subtargetOf("", "");
  if (generic->isCPUStringValid(cpu))
    return;
  std::vector<std::string> known{"native"};
  for (const llvm::SubtargetSubTypeKV &processor : generic->getAllProcessorDescriptions())
    known.emplace_back(processor.Key);
  throw InputError("--arch: '" + cpu + "' is not a CPU architecture" + suggestion(cpu, known));
}

Machine Machine::named(std::string_view arch) {
  if (arch == kEmulated) {
    Machine host = named("native");
    host.vectorBytes = 64;
    host.vectorRegisters = 32;
    host.dotsBF16 = host.isEmulated = true;
    return host;
  }
  bool native = arch.empty() || arch == "native";
  Machine machine;
  machine.cpu = native ? llvm::sys::getHostCPUName().str() : std::string(arch);
  machine.features = native ? hostFeatures() : "";
  requireKnown(machine.cpu);

  if (hostTriple().isAArch64()) {
    machine.vectorRegisters = 32;
    machine.convertsF16 = true;
  }
  if (!hostTriple().isX86())
    return machine;

  Subtarget subtarget = subtargetOf(machine.cpu, machine.features);
  if (!subtarget->checkFeatures("+64bit"))
    throw InputError("--arch: '" + machine.cpu + "' is a 32-bit CPU; use x86-64 or a later one");
  if (subtarget->checkFeatures("+avx"))
    machine.vectorBytes = 32;
  if (subtarget->checkFeatures("+avx512f")) {
    machine.vectorBytes = 64;
    machine.vectorRegisters = 32;
  }
  machine.cheapMasks = subtarget->checkFeatures("+avx512bw");
  machine.dotsBF16 = subtarget->checkFeatures("+avx512bf16");
  machine.convertsF16 = subtarget->checkFeatures("+f16c");
  return machine;
}

std::vector<std::string> Machine::requiredFeatures() const {
  std::vector<std::string> required{hostFamily()};
  for (const auto &feature : subtargetOf(cpu, features)->getEnabledProcessorFeatures())
    if (isKernelFeature(feature.Key))
      required.emplace_back(feature.Key);
  return required;
}

} // namespace mw::cpu
