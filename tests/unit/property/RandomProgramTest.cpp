// Random programs, on random meshes and with random choices, compute what the reference does.
//
// MESHWRIGHT_SEEDS=100-599 tries those seeds, and MESHWRIGHT_SEEDS=123 just one. A failure prints
// the program and the options with which `meshwright check` repeats it.
#include "tests/unit/property/RandomProgram.h"

#include "compiler/GradientProgram.h"
#include "ir/Program.h"
#include "jobs/check/Check.h"
#include "jobs/report/Text.h"
#include "machine/MachineFile.h"
#include "passes/attention/AttentionChoice.h"
#include "passes/differentiate/Recomputation.h"
#include "support/Error.h"
#include "tests/unit/property/Dice.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

namespace mw {
namespace {

#ifdef __x86_64__
constexpr const char *kOldestArch = "x86-64";
#else
constexpr const char *kOldestArch = "generic";
#endif

auto seeds(Repertoire repertoire, int ofEachKind = 1) {
  int64_t kinds = kAddedKinds[static_cast<size_t>(repertoire)];
  const char *asked = std::getenv("MESHWRIGHT_SEEDS");
  if (!asked)
    return testing::Range(0, ofEachKind * static_cast<int>(kinds));
  auto [first, last] = StringRef(asked).split('-');
  return testing::Range(std::stoi(first.str()), std::stoi((last.empty() ? first : last).str()) + 1);
}

/// A form that all the program's attentions can take, or "auto".
std::string drawForm(ModuleOp program, CompileOptions options, Dice &dice) {
  for (StringRef form : dice.shuffled(kAttentionForms)) {
    if (dice.oneIn(8))
      break;
    try {
      options.attention = parseAttentionForm(form);
      plan(program, options);
      return form.str();
    } catch (const InputError &error) {
      if (StringRef(error.what()).contains("has no attention"))
        break;
      if (!StringRef(error.what()).contains("cannot run as"))
        throw;
    }
  }
  return "auto";
}

/// Nothing if the program's experts cannot take the form that is drawn.
std::optional<ExpertForm> drawExpertForm(ModuleOp program, CompileOptions options, Dice &dice) {
  options.experts = dice.pick<ExpertForm>({ExpertForm::Gather, ExpertForm::AllToAll});
  try {
    plan(program, options);
    return options.experts;
  } catch (const InputError &error) {
    if (!StringRef(error.what()).starts_with("--experts"))
      throw;
    return std::nullopt;
  }
}

/// One on which the smallest collective is worth sending in parts.
Machine slowMachine() {
  Machine machine = Machine::nominal();
  machine.name = "slow";
  machine.flops = {{DType::F32, 1e3}};
  machine.launchSeconds = 0;
  machine.memoryBytes = int64_t{1} << 40;
  machine.withinHost = machine.betweenHosts = {1e3, 0};
  return machine;
}

class RandomProgram : public testing::TestWithParam<int> {
protected:
  /// Goes through text, so that every op has a line for messages to name.
  void draw(Repertoire repertoire, bool loss) {
    llvm::raw_string_ostream(text) << *drawProgram(*context, GetParam(), repertoire, loss);
    program = parseSourceString<ModuleOp>(text, context.get(), "random.mlir");
    ASSERT_TRUE(program) << text;
  }

  void expectRightAndPredicted(CompileOptions options) {
    SCOPED_TRACE(text);
    std::string form = drawForm(*program, options, dice);
    options.attention = parseAttentionForm(form);
    options.block = dice.pick<int64_t>({1, 3, 4, 16, 256});
    options.threads = dice.pick<int>({1, 2, 5});
    options.tokenBlock = dice.pick<int64_t>({1, 2, 5, 2048});
    options.arch = dice.pick<std::string>({"native", "emulated-avx512", kOldestArch});
    SCOPED_TRACE("--arch " + options.arch);
    if (dice.oneIn(2))
      options.machine = slowMachine();
    SCOPED_TRACE(options.machine.hasOwnLinks() ? "--machine " + printMachine(options.machine) : "");
    SCOPED_TRACE(
        llvm::formatv("--seed {0} --attention {1} --block {2} --token-block {3} --threads {4}",
                      GetParam(), form, *options.block, *options.tokenBlock, options.threads)
            .str());

    if (StringRef(text).contains("mw.grouped_matmul"))
      options.experts = drawExpertForm(*program, options, dice);
    SCOPED_TRACE(options.experts ? "--experts " + toString(*options.experts).str() : "");

    std::optional<Report> predicted;
    auto compiler = [&](ModuleOp module, int64_t reservedBytes) {
      Compilation compiled = compile(module, options, reservedBytes);
      predicted = predicted.value_or(compiled.report);
      return compiled;
    };
    Arguments arguments(getArgumentSpecs(getEntry(*program)), {.seed = uint64_t(GetParam())});
    auto [ran, result] = check(*program, arguments, compiler, {.threads = options.threads});
    EXPECT_TRUE(result.passed()) << toText(ran, result);
    for (const Comparison &comparison : result.results)
      EXPECT_EQ(comparison.notFinite, 0) << comparison.name;
    EXPECT_EQ(ran.peakBytes, predicted->peakBytes);
    // What dynamic control flow and further rounds of rows send depends on the arguments.
    if (!StringRef(text).contains("mw.if") && !StringRef(text).contains("mw.while") &&
        predicted->experts.empty())
      EXPECT_EQ(ran.sentBytes, predicted->sentBytes);
  }

  void expectRightResults(Repertoire repertoire) {
    ASSERT_NO_FATAL_FAILURE(draw(repertoire, /*loss=*/false));
    expectRightAndPredicted({});
  }

  void expectRightGradients(Repertoire repertoire) {
    ASSERT_NO_FATAL_FAILURE(draw(repertoire, /*loss=*/true));
    addGradients(*program);
    CompileOptions options{.remat = parseRecomputation(dice.shuffled(kRecomputations).front())};
    SCOPED_TRACE("--grad --remat " + toString(*options.remat).str());
    expectRightAndPredicted(options);
  }

  Dice dice{~static_cast<uint64_t>(GetParam())};
  std::unique_ptr<MLIRContext> context = createContext();
  std::string text;
  OwningOpRef<ModuleOp> program;
};

class RandomControlFlow : public RandomProgram {};
class RandomExperts : public RandomProgram {};
class RandomSequences : public RandomProgram {};

TEST_P(RandomProgram, GivesTheResultsOfTheReference) { expectRightResults(Repertoire::Tensors); }
TEST_P(RandomProgram, GivesTheGradientsOfTheReference) {
  expectRightGradients(Repertoire::Tensors);
}
TEST_P(RandomControlFlow, GivesTheResultsOfTheReference) {
  expectRightResults(Repertoire::ControlFlow);
}
TEST_P(RandomControlFlow, GivesTheGradientsOfTheReference) {
  expectRightGradients(Repertoire::ControlFlow);
}

TEST_P(RandomExperts, GivesTheResultsOfTheReference) { expectRightResults(Repertoire::Experts); }
TEST_P(RandomExperts, GivesTheGradientsOfTheReference) {
  expectRightGradients(Repertoire::Experts);
}

TEST_P(RandomSequences, GivesTheResultsOfTheReference) {
  expectRightResults(Repertoire::Sequences);
}
TEST_P(RandomSequences, GivesTheGradientsOfTheReference) {
  expectRightGradients(Repertoire::Sequences);
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomSequences, seeds(Repertoire::Sequences, 3),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Seed, RandomProgram, seeds(Repertoire::Tensors),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Seed, RandomControlFlow, seeds(Repertoire::ControlFlow),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Seed, RandomExperts, seeds(Repertoire::Experts, 3),
                         testing::PrintToStringParamName());

} // namespace
} // namespace mw
