// The processor that code is generated for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace llvm {
class Target;
class Triple;
} // namespace llvm

namespace mw::cpu {

struct CpuSubtarget {
  /// As LLVM spells them. `features` adds to, or takes from, what `cpu` implies.
  std::string cpu, features;

  int vectorBytes = 16;
  int vectorRegisters = 16;
  /// Whether a masked load or store of any element type costs about as much as a plain one.
  bool cheapMasks = false;
  /// Whether an instruction converts between f16 and f32.
  bool convertsF16 = false;
  /// Whether an instruction adds the products of pairs of bf16 to sums of f32.
  bool dotsBF16 = false;
  /// Whether this host emulates a CPU with AVX-512 and that instruction, so that any host can test
  /// the kernels that such a CPU gets.
  bool isEmulated = false;
  static constexpr std::string_view kEmulated = "emulated-avx512";

  /// This host if `arch` is empty or "native". Throws an InputError for a name that LLVM lacks.
  static CpuSubtarget named(std::string_view arch);

  /// Its family, and the extensions that its code may use.
  std::vector<std::string> requiredFeatures() const;

  int lanes(int64_t elementBytes) const { return static_cast<int>(vectorBytes / elementBytes); }
};

/// Every subtarget is of the host's family.
llvm::Triple hostTriple();
const llvm::Target &hostBackEnd();

} // namespace mw::cpu
