// One attention, as kernels and as a dense softmax to compare them with.
#pragma once

#include "tests/unit/codegen/CompiledKernel.h"

namespace mw::test {

using llvm::formatv;

/// A mask over `%i` and `%j`, the positions of the query and the key, which leaves `%sees`.
struct Mask {
  std::string text;
  std::function<bool(int64_t, int64_t)> sees;
};

inline const Mask kNone{"", [](int64_t, int64_t) { return true; }};
inline const Mask kCausal{"%sees = arith.cmpi sge, %i, %j : i64",
                          [](int64_t i, int64_t j) { return i >= j; }};

struct Problem {
  int64_t batch = 1, heads = 1, groups = 1, queries = 1, keys = 1, d = 8, e = 8, block = 256;
  std::string element = "f32";
  Mask mask = kNone;
  /// Adds (j - i) / 8 to each score, and for gradients then takes its tanh.
  bool biased = false;
  /// Doubles or drops each weight, by a hash of the query and the key.
  bool drops = false;
  bool normalise = true;
  /// Left empty, these are counted from 0, or random.
  Numbers rows, columns, q, k, v, output, max, sum;
  CudaOptions onGpu;

  int64_t states() const { return batch * queries * heads * groups; }
  std::string wide() const { return element == "f64" ? "f64" : "f32"; }
  std::string qType(StringRef type) const { return tensorOf(states() * d, type); }
  std::string kType(StringRef type) const { return tensorOf(batch * keys * heads * d, type); }
  std::string vType(StringRef type) const { return tensorOf(batch * keys * heads * e, type); }
  std::string outputType(StringRef type) const { return tensorOf(states() * e, type); }
  std::string rowType() const { return tensorOf(states(), wide()); }

  bool sees(int64_t query, int64_t key) const {
    return mask.sees(std::llround(rows[query]), std::llround(columns[key]));
  }
  double dropout(int64_t query, int64_t key) const {
    return drops ? 2 * ((static_cast<uint32_t>(1000 * query + key) * 0x9e3779b1U) >> 31) : 1;
  }

  void fillIn();
  /// The kernel's sizes and block, the accesses of q, k and v, and then its regions.
  std::string sizesText() const;
  std::string operandsText() const;
  std::string regionsText(const std::string &scoreEnding) const;
  std::string argumentsText() const;
  CompiledKernel compile(const std::string &arch) const;
  std::vector<Numbers> expected() const;
};

/// Gives the pairs of query and key that the kernel worked on.
int64_t check(const std::string &arch, Problem problem);

CompiledKernel compileGradient(const std::string &arch, const Problem &p, bool resumes);

enum class Start { FromZero, FromState, InPlace };

/// The statistics are random, as if the rows had other keys too, or NaN for a row that sees none.
CompiledKernel checkGradient(const std::string &arch, Problem p, Start start = Start::FromZero);

} // namespace mw::test
