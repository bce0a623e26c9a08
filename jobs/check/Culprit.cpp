#include "jobs/check/Culprit.h"

#include "compiler/Compile.h"
#include "ir/Program.h"
#include "ir/Types.h"
#include "jobs/check/Intermediates.h"
#include "reference/Evaluator.h"

namespace mw {
namespace {

constexpr int64_t kBytesAtOnce = int64_t{1} << 30;

class CulpritFinder {
public:
  CulpritFinder(ModuleOp program, std::span<const HostTensor> inputs, double tolerance,
                Executor execute)
      : flat(flatten(program)), inputs(inputs), tolerance(tolerance), execute(execute) {}

  std::optional<CheckResult::Culprit> run() {
    func::FuncOp entry = getEntry(*flat);
    for (const SmallVector<Value> &values : batchIntermediates(entry, kBytesAtOnce))
      if (!isSettled())
        examineResults(values);
    if (GradientOp gradient = findGradient(entry); gradient && !culprit)
      for (const SmallVector<OpOperand *> &uses : batchUsesBackwards(gradient, kBytesAtOnce))
        if (!isSettled())
          examineGradients(gradient, uses);
    return culprit;
  }

private:
  /// A later batch can hold an earlier fault only in another iteration of a loop.
  bool isSettled() const { return culprit && culprit->iterations.empty(); }

  /// Records the fault if it is the earliest so far.
  void suspect(int64_t time, Operation *op, ArrayRef<int64_t> iterations,
               const Comparison &comparison, std::optional<unsigned> operand = std::nullopt) {
    if (!comparison.firstWrong || (culprit && culpritTime <= time))
      return;
    culpritTime = time;
    culprit = {op->getName().getStringRef().str(), formatLocation(op->getLoc()), iterations.vec(),
               comparison, operand};
  }

  void examineResults(ArrayRef<Value> values) {
    std::vector<HostTensor> all = execute(*withResults(*flat, values), inputs);
    DenseMap<Value, HostTensor> got;
    for (auto [value, tensor] : llvm::zip(values, ArrayRef(all).take_back(values.size())))
      got[value] = tensor;

    int64_t time = 0;
    evaluate(getEntry(*flat), inputs, [&](Value value, auto iterations, const HostTensor &wanted) {
      ++time;
      if (got.contains(value))
        suspect(time, value.getDefiningOp(), iterations,
                compare("", sliceAt(got[value], iterations), wanted, tolerance));
    });
  }

  void examineGradients(GradientOp gradient, ArrayRef<OpOperand *> uses) {
    OwningOpRef<ModuleOp> probed = withGradientsOf(gradient, uses);
    std::vector<HostTensor> padded(inputs.begin(), inputs.end());
    for (Value probe : getEntry(*probed).getArguments().take_back(uses.size()))
      padded.push_back(HostTensor::allocate(getDType(probe.getType()), shapeOf(probe).vec()));
    std::vector<HostTensor> got = execute(*probed, padded);
    std::vector<HostTensor> wanted = evaluate(getEntry(*probed), padded);
    double fallbackScale = largestFloat(wanted);

    DenseMap<OpOperand *, size_t> resultOf;
    for (auto [index, use] : llvm::enumerate(uses))
      resultOf[use] = got.size() - uses.size() + index;
    // The backward pass meets the ops in the opposite order.
    int64_t time = 0;
    evaluate(getEntry(*flat), inputs, [&](Value value, auto iterations, const HostTensor &) {
      --time;
      for (OpOperand &use : value.getDefiningOp()->getOpOperands())
        if (auto found = resultOf.find(&use); found != resultOf.end())
          suspect(time, use.getOwner(), iterations,
                  compare("", sliceAt(got[found->second], iterations),
                          sliceAt(wanted[found->second], iterations), tolerance, fallbackScale),
                  use.getOperandNumber());
    });
  }

  OwningOpRef<ModuleOp> flat;
  std::span<const HostTensor> inputs;
  double tolerance;
  Executor execute;

  std::optional<CheckResult::Culprit> culprit;
  int64_t culpritTime = 0;
};

} // namespace

std::optional<CheckResult::Culprit> findCulprit(ModuleOp program,
                                                std::span<const HostTensor> inputs,
                                                double tolerance, Executor execute) {
  return CulpritFinder(program, inputs, tolerance, execute).run();
}

GradientOp findGradient(func::FuncOp function) {
  auto all = llvm::to_vector(function.getOps<GradientOp>());
  return all.empty() ? nullptr : all.back();
}

} // namespace mw
