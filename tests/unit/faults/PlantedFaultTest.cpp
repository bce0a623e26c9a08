// `check` fails on an executable that has been broken, and names the op that the fault is in.
#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "jobs/check/Check.h"
#include "jobs/report/Text.h"
#include "tests/unit/reference/TextProgram.h"

#include "llvm/Support/FormatVariadic.h"

namespace mw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr StringLiteral kAttention = R"(mw.mesh [sp = 4]
!x = tensor<1x16x1x8xf32>
func.func @main(%x: !x {mw.axes = #mw.axes<batch, length, heads, kv>}) -> !x {
  %q = math.tanh %x : !x
  %o = mw.attention %q, %x, %x causal : !x, !x, !x -> !x
  %y = arith.addf %o, %q : !x
  return %y : !x
})";

constexpr StringLiteral kLayers = R"(mw.mesh [tp = 2]
!x = tensor<4x6xf32>
!w = tensor<6x6xf32>
func.func @main(%first: !x, %layers: tensor<3x6x6xf32> {mw.axes = #mw.axes<_, _, mlp>}) -> !x {
  %last = mw.scan 3 reverse carry(%x = %first : !x) slice(%w = %layers : tensor<3x6x6xf32>) {
    %wide = mw.einsum "le,em->lm" %x, %w : !x, !w -> !x
    %narrow = mw.einsum "lm,em->le" %wide, %w : !x, !w -> !x
    %whole = mw.constrain %narrow to <[], []> : !x
    %y = math.tanh %whole : !x
    mw.yield %y : !x
  }
  return %last : !x
})";

/// Each device keeps its own shard in place of what one transfer would have brought it.
void drop(Schedule &schedule, size_t transfer, int64_t bytes) {
  std::erase_if(schedule, [&](const Step &each) {
    const auto *wait = std::get_if<step::Wait>(&each);
    return wait && wait->transfer == transfer;
  });
  for (Step &each : schedule) {
    if (auto *loop = std::get_if<step::Loop>(&each))
      drop(loop->body, transfer, bytes);
    if (auto *start = std::get_if<step::Start>(&each); start && start->transfer == transfer)
      each = step::Copy{start->source, start->target, bytes};
  }
}

/// Checks the program, without the last transfer of the kind `lost`.
Checked checkWithout(std::optional<CollectiveKind> lost, StringRef text,
                     const CompileOptions &options = {}) {
  auto compiler = [&](ModuleOp module, int64_t reservedBytes) {
    Compilation compiled = compile(module, options, reservedBytes);
    for (size_t index = compiled.executable.transfers.size(); index-- > 0;) {
      const Transfer &transfer = compiled.executable.transfers[index];
      if (transfer.collective.kind != lost)
        continue;
      drop(compiled.executable.schedule, index,
           elementCount(transfer.collective.from.localShape()) * byteWidth(transfer.dtype));
      break;
    }
    return compiled;
  };
  TextProgram program(text);
  return check(program.module(), {getArgumentSpecs(program.entry()), {}}, compiler, {});
}

TEST(PlantedFault, ADroppedRingHopIsFoundInTheAttention) {
  Checked sound = checkWithout(std::nullopt, kAttention, {.attention = AttentionForm::Ring});
  EXPECT_TRUE(sound.result.passed());

  auto [report, result] =
      checkWithout(CollectiveKind::Permute, kAttention, {.attention = AttentionForm::Ring});
  EXPECT_FALSE(result.passed());
  EXPECT_LT(report.sentBytes, sound.report.sentBytes);
  ASSERT_TRUE(result.culprit);
  EXPECT_EQ(result.culprit->op, "mw.attention");
  EXPECT_THAT(result.culprit->location, StartsWith("test.mlir:5:"));
  EXPECT_THAT(toText(report, result), HasSubstr("mw.attention"));
}

TEST(PlantedFault, ALostAllReduceIsFoundInTheFirstIterationThatHasIt) {
  EXPECT_TRUE(checkWithout(std::nullopt, kLayers).result.passed());

  CheckResult result = checkWithout(CollectiveKind::AllReduce, kLayers).result;
  EXPECT_FALSE(result.passed());
  ASSERT_TRUE(result.culprit);
  EXPECT_EQ(result.culprit->op, "mw.einsum");
  EXPECT_THAT(result.culprit->location, StartsWith("test.mlir:7:"));
  EXPECT_THAT(result.culprit->iterations, ElementsAre(2));
  EXPECT_THAT(result.culprit->comparison.firstWrong->index, ElementsAre(0, 0));
}

TEST(PlantedFault, DevicesThatEachStartFromAZeroStateAreFoundInTheRecurrence) {
  TextProgram program(R"(mw.mesh [sp = 4]
!k = tensor<1x16x1x2xf32>
!v = tensor<1x16x1x1x2xf32>
!g = tensor<1x16x1x1xf32>
func.func @main(%k: !k, %v: !v {mw.axes = #mw.axes<batch, length, _, _, _>}) -> !v {
  %g = arith.constant dense<-0.1> : !g
  %o, %last = mw.recurrence %k, %k, %v decay(%g : !g) : !k, !k, !v -> !v, tensor<1x1x1x2x2xf32>
  return %o : !v
})");
  auto compiler = [](ModuleOp module, int64_t reservedBytes) {
    OwningOpRef<ModuleOp> faulty = module.clone();
    faulty->walk([](RecurrenceOp op) {
      TensorBuilder b(op);
      Value token = b.iota(shapeOf(op.getDecay()), 1);
      Value goesOn =
          b.convert(b.apply<arith::RemSIOp>(token, b.constantLike(token, 4)), b.getI1Type());
      op.getDecayMutable().assign(b.select(goesOn, op.getDecay(), -HUGE_VAL));
    });
    return compile(*faulty, {}, reservedBytes);
  };
  CheckResult result =
      check(program.module(), {getArgumentSpecs(program.entry()), {}}, compiler, {}).result;
  EXPECT_FALSE(result.passed());
  ASSERT_TRUE(result.culprit);
  EXPECT_EQ(result.culprit->op, "mw.recurrence");
  EXPECT_THAT(result.culprit->comparison.firstWrong->index, ElementsAre(0, 4, 0, 0, 0));
}

/// Checks a router whose first two scores are `gap` apart. The compiled program swaps them.
Checked checkSwappedChoice(double gap) {
  auto router = [](double first, double second) {
    return llvm::formatv(R"(func.func @main(%table: tensor<3x4xf32>) -> tensor<1x4xf32> {{
      %scores = arith.constant dense<[{0:f7}, {1:f7}, 0.0]> : tensor<3xf32>
      %best, %index = mw.top_k %scores along 0 : tensor<3xf32> -> tensor<1xf32>, tensor<1xi32>
      %row = mw.gather "xe,k->ke" %table, %index : tensor<3x4xf32>, tensor<1xi32> -> tensor<1x4xf32>
      return %row : tensor<1x4xf32>
    })",
                         first, second)
        .str();
  };
  auto compiler = [&](ModuleOp module, int64_t reservedBytes) {
    OwningOpRef<ModuleOp> swapped = module.clone();
    swapped->walk([](arith::ConstantOp op) {
      auto scores = llvm::to_vector(cast<DenseElementsAttr>(op.getValue()).getValues<Attribute>());
      std::swap(scores[0], scores[1]);
      op.setValueAttr(DenseElementsAttr::get(typeOf(op), scores));
    });
    return compile(*swapped, {}, reservedBytes);
  };
  TextProgram program(router(1 + gap, 1));
  return check(program.module(), {getArgumentSpecs(program.entry()), {}}, compiler, {});
}

TEST(PlantedFault, ANearTieMayBeBrokenEitherWay) {
  auto [report, result] = checkSwappedChoice(1e-6);
  EXPECT_TRUE(result.passed());
  EXPECT_THAT(toText(report, result), HasSubstr("These are near ties"));
}

TEST(PlantedFault, AnotherChoiceThatIsNoNearTieFails) {
  auto [report, result] = checkSwappedChoice(1e-2);
  EXPECT_FALSE(result.passed());
  EXPECT_THAT(toText(report, result), HasSubstr("no near tie, but a fault"));
}

} // namespace
} // namespace mw
