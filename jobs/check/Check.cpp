#include "jobs/check/Check.h"

#include "ir/Program.h"
#include "ir/Types.h"
#include "jobs/check/Choices.h"
#include "jobs/check/Culprit.h"
#include "reference/Evaluator.h"
#include "runtime/network/Processes.h"
#include "runtime/tensors/StoredParts.h"
#include "runtime/tensors/WeightName.h"
#include "support/Error.h"

namespace mw {

static double toleranceOf(ModuleOp program) {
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

/// Puts what the run did in the compilation's report.
static std::vector<HostTensor> execute(Compilation &compiled, std::span<const HostTensor> inputs,
                                       int threads) {
  Instance instance(compiled.executable, {.threads = threads, .poison = true});
  for (auto [index, input] : llvm::enumerate(inputs))
    instance.load(index, input);
  compiled.report.record(compiled.executable, instance.run());
  std::vector<HostTensor> results;
  for (size_t index = 0; index < compiled.executable.results.size(); ++index)
    results.push_back(instance.read(index));
  return results;
}

static HostTensor partOf(const HostTensor &whole, const StoredPart &part) {
  HostTensor elements{whole.dtype,
                      part.spec.shape,
                      {whole.data, whole.data.get() + part.first * byteWidth(whole.dtype)}};
  return part.spec.fileType() == DType::U64 ? elements.as(DType::U64) : elements;
}

/// For each part of a stack of experts, the largest magnitude among its layer's. An expert that few
/// tokens chose has a gradient of few terms, which may nearly cancel. Otherwise zeros.
static std::vector<double> scalesOfLayers(const TensorSpec &spec, ArrayRef<StoredPart> parts,
                                          const HostTensor &whole) {
  WeightName name(spec.name);
  std::vector<double> scales;
  int64_t experts =
      spec.storedShape && name.indexCount() > 1 ? spec.shape[name.stackRank() - 1] : 0;
  while (experts > 0 && scales.size() < parts.size()) {
    auto layer = llvm::map_to_vector(parts.slice(scales.size(), experts),
                                     [&](const StoredPart &part) { return partOf(whole, part); });
    scales.resize(scales.size() + experts, largestFloat(layer));
  }
  scales.resize(parts.size());
  return scales;
}

Checker::Checker(ModuleOp program, const Arguments &arguments, const CheckOptions &options)
    : program(program), arguments(arguments), options(options),
      tolerance(options.tolerance.value_or(toleranceOf(program))) {}

/// Each layer of a stacked result is compared by itself, so that a large one hides no small one.
std::vector<Comparison> Checker::compareAll(std::span<const HostTensor> got,
                                            std::span<const HostTensor> reference) const {
  double fallbackScale = findGradient(getEntry(program)) ? largestFloat(reference) : 0;
  std::vector<Comparison> all;
  for (auto [spec, actual, wanted] : llvm::zip(getResultSpecs(getEntry(program)), got, reference)) {
    std::vector<StoredPart> parts = storedParts(spec);
    for (auto [part, leastScale] : llvm::zip(parts, scalesOfLayers(spec, parts, wanted))) {
      std::optional<double> usual;
      if (!baseline.empty())
        usual = baseline[all.size()].error;
      double allowed = usual && !options.tolerance ? fitTolerance(tolerance, *usual) : tolerance;
      all.push_back(compare(part.spec.name, partOf(actual, part), partOf(wanted, part), allowed,
                            fallbackScale, leastScale));
      all.back().whole = spec.name;
      all.back().baselineError = usual;
    }
  }
  return all;
}

void Checker::runBaseline(const Report &ran) {
  // The program may name the mesh's axes, so they stay.
  std::vector<Mesh::Dimension> axes = ran.mesh.dimensions();
  for (Mesh::Dimension &axis : axes)
    axis.size = 1;
  CompileOptions plain;
  if (!axes.empty())
    plain.placement.mesh = Mesh(axes).str();
  if (!ran.attention.empty())
    plain.attention = AttentionForm::Standard;
  plain.target = options.target;
  plain.threads = options.threads;
  try {
    Processes::Apart apart;
    Compilation compiled = compile(program, plain);
    baseline = compareAll(execute(compiled, inputs, options.threads), expected);
  } catch (const std::runtime_error &error) {
    notes.push_back("the unsharded program with standard attention could not run: " +
                    StringRef(error.what()).split('\n').first.str());
  }
}

Checked Checker::check(const Compiler &compiler) {
  func::FuncOp entry = getEntry(program);
  bool isFirst = expected.empty();
  int64_t reserved = isFirst ? referenceBytes(entry) : 0;
  for (Value argument : entry.getArguments().drop_front(inputs.size()))
    reserved += bytesOf(argument);
  Compilation compiled = compiler(program, reserved);
  while (inputs.size() < arguments.size())
    inputs.push_back(arguments.whole(inputs.size()));

  std::vector<HostTensor> got = execute(compiled, inputs, options.threads);
  if (isFirst)
    expected = evaluate(entry, inputs);
  if (isFirst && options.baseline)
    runBaseline(compiled.report);
  Checked checked{compiled.report, {compareAll(got, expected)}};
  llvm::append_range(checked.report.notes, notes);
  CheckResult &result = checked.result;
  if (result.passed())
    return checked;

  auto executeChanged = [&](ModuleOp changed, std::span<const HostTensor> tensors) {
    Compilation again = compiler(changed, referenceBytes(getEntry(changed)));
    return execute(again, tensors, options.threads);
  };
  std::optional<FollowedChoices> followed =
      followChoicesOf(program, inputs, tolerance, executeChanged);
  if (followed)
    result.otherChoices = followed->differences;
  bool follows = followed && followed->differences.areNearTies();
  if (follows)
    result.results = compareAll(got, followed->expected);
  got.clear();
  if (!result.passed())
    result.culprit = findCulprit(follows ? *followed->program : program,
                                 follows ? followed->inputs : inputs, tolerance, executeChanged);
  return checked;
}

} // namespace mw
