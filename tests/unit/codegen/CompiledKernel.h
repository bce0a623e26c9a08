// Compiles a kernel from its text and runs it on tensors that border on inaccessible pages.
#pragma once

#include "codegen/cpu/CpuTarget.h"
#include "codegen/cuda/CudaTarget.h"

#include <gtest/gtest.h>

namespace mw::test {

using Numbers = std::vector<double>;

/// A result's or an operand's element type, as the IR spells it, and how many elements it has.
std::string tensorOf(int64_t count, std::string_view element);

/// Seeded numbers from -1 to 1 that every float type holds exactly.
Numbers randomNumbers(int64_t count, unsigned seed);
/// `first`, `first + 1` and so on.
Numbers counting(int64_t count, double first = 0);
double roundedTo(std::string_view element, double value);
/// The distance from 1 to the next number of this type.
double epsilonOf(std::string_view element);

/// Calls `visit` at each point of `domain`, in row-major order.
void forEachPoint(const Shape &domain, function_ref<void(const Shape &)> visit);
int64_t dot(const Shape &point, const Shape &strides);

/// Equal, both NaN, or within `absolute` plus `relative` times the expected value.
testing::AssertionResult near(const Numbers &actual, const Numbers &expected, double absolute = 0,
                              double relative = 0);

/// Zeroed memory of an exact size, with an inaccessible page right after it or right before it.
class GuardedMemory {
public:
  GuardedMemory(int64_t bytes, bool guardsEnd);
  char *data() const { return start; }

private:
  std::shared_ptr<void> mapping;
  char *start;
};

inline bool isGpu(std::string_view arch) { return arch.starts_with("sm_"); }

class CompiledKernel {
public:
  /// `text` is one kernel op, whose operands are the named `arguments`: "%x: tensor<4xf32>".
  CompiledKernel(const std::string &arch, const std::string &arguments, const std::string &text,
                 const CudaOptions &onGpu = {});

  /// The results for one list of numbers for each argument. The kernel runs twice, with the guards
  /// on either side, its tasks in either order and other garbage in its workspaces; the two runs
  /// must agree exactly. `inPlace` pairs results with the arguments whose memory they take.
  std::vector<Numbers> run(const std::vector<Numbers> &arguments,
                           const std::map<size_t, size_t> &inPlace = {});

  /// Runs all tasks on these buffers.
  void launch(ArrayRef<void *> buffers, bool backwards = false);

  KernelPlan plan;
  std::string library;
  /// What the tasks of the last launch reported.
  int64_t flops = 0;

private:
  std::vector<Numbers> runOnce(const std::vector<Numbers> &arguments,
                               const std::map<size_t, size_t> &inPlace, bool backwards);

  void launchOnGpu(ArrayRef<void *> buffers);

  Platform platform;
  OwningOpRef<ModuleOp> module;
  KernelOpInterface op;
  std::shared_ptr<void> handle;
};

/// Runs each test for this host and for the older architectures that it can stand in for, or for
/// the one that MESHWRIGHT_TEST_ARCH names, which may be a GPU.
class OnEachArch : public testing::TestWithParam<std::string> {
public:
  static std::vector<std::string> architectures();
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define MW_TEST_ON_EACH_ARCH(Suite)                                                                \
  class Suite : public OnEachArch {};                                                              \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(OnEachArch::architectures()))
// NOLINTEND(bugprone-macro-parentheses)

} // namespace mw::test
