#include "driver/jobs/Check.h"

#include "driver/jobs/Intermediates.h"
#include "ir/Program.h"
#include "ir/Types.h"
#include "reference/Evaluator.h"

namespace mw {
namespace {

double toleranceOf(ModuleOp program) {
  double tolerance = 0;
  auto meet = [&](TypeRange types) {
    for (Type type : types)
      if (getElementTypeOrSelf(type).isFloat())
        tolerance = std::max(tolerance, defaultTolerance(getDType(type)));
  };
  meet(getEntry(program).getArgumentTypes());
  program.walk([&](Operation *op) { meet(op->getResultTypes()); });
  return tolerance;
}

class Checker {
public:
  Checker(ModuleOp program, const Arguments &arguments, const Compiler &compiler,
          const CheckOptions &options)
      : program(program), arguments(arguments), compiler(compiler), threads(options.threads),
        tolerance(options.tolerance.value_or(toleranceOf(program))) {}

  Checked run() {
    Checked checked;
    std::vector<HostTensor> got = execute(program, checked.report);
    std::vector<HostTensor> expected = evaluate(getEntry(program), inputs);
    for (auto [spec, actual, wanted] : llvm::zip(getResultSpecs(getEntry(program)), got, expected))
      checked.result.results.push_back(compare(spec.name, actual, wanted, tolerance));
    got.clear();
    expected.clear();
    if (!checked.result.passed())
      checked.result.culprit = findCulprit();
    return checked;
  }

private:
  std::vector<HostTensor> execute(ModuleOp module, Report &report) {
    int64_t reserved = referenceBytes(getEntry(module));
    for (size_t argument = inputs.size(); argument < arguments.size(); ++argument)
      reserved += bytesOf(getEntry(module).getArgument(argument));
    Compilation compiled = compiler(module, reserved);
    while (inputs.size() < arguments.size())
      inputs.push_back(arguments.whole(inputs.size()));

    Instance instance(compiled.executable, {.threads = threads, .poison = true});
    for (auto [index, input] : llvm::enumerate(inputs))
      instance.load(index, input);
    report = compiled.report;
    report.record(compiled.executable, instance.run());
    std::vector<HostTensor> results;
    for (size_t index = 0; index < compiled.executable.results.size(); ++index)
      results.push_back(instance.read(index));
    return results;
  }

  /// The wrong value that the evaluator reaches first, with how many values it reached before.
  using Suspect = std::optional<std::pair<int64_t, CheckResult::Culprit>>;

  void examine(ModuleOp flat, ArrayRef<Value> values, Suspect &suspect) {
    Report unused;
    std::vector<HostTensor> all = execute(*withResults(flat, values), unused);
    DenseMap<Value, HostTensor> got;
    for (auto [value, tensor] : llvm::zip(values, ArrayRef(all).take_back(values.size())))
      got[value] = tensor;

    int64_t reached = 0;
    evaluate(getEntry(flat), inputs, [&](Value value, ArrayRef<int64_t> turns, const auto &wanted) {
      ++reached;
      if (!got.contains(value) || (suspect && suspect->first <= reached))
        return;
      Comparison comparison = compare("", sliceAt(got[value], turns), wanted, tolerance);
      if (comparison.firstWrong)
        suspect = {reached,
                   {value.getDefiningOp()->getName().getStringRef().str(),
                    formatLocation(value.getLoc()), turns.vec(), comparison}};
    });
  }

  std::optional<CheckResult::Culprit> findCulprit() {
    constexpr int64_t kBytesAtOnce = int64_t{1} << 30;
    OwningOpRef<ModuleOp> flat = flatten(program);
    Suspect suspect;
    for (const SmallVector<Value> &values : batchIntermediates(getEntry(*flat), kBytesAtOnce)) {
      examine(*flat, values, suspect);
      // A later batch can hold an earlier fault only in an earlier turn of a loop.
      if (suspect && suspect->second.turns.empty())
        break;
    }
    return suspect ? std::optional(suspect->second) : std::nullopt;
  }

  ModuleOp program;
  const Arguments &arguments;
  const Compiler &compiler;
  int threads;
  double tolerance;
  std::vector<HostTensor> inputs;
};

} // namespace

Checked check(ModuleOp program, const Arguments &arguments, const Compiler &compiler,
              const CheckOptions &options) {
  return Checker(program, arguments, compiler, options).run();
}

} // namespace mw
