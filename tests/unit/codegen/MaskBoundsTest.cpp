// Each interval rule against the op's own results, which MLIR folds, at every point of a tile.
#include "ir/MaskBounds.h"

#include <gtest/gtest.h>
#include <mlir/Parser/Parser.h>

namespace mw::test {
namespace {

/// The value of a scalar region's `value`, where the loads have these values.
Attribute foldScalar(Value value, const DenseMap<Value, Attribute> &loads) {
  if (loads.contains(value))
    return loads.at(value);
  Operation *op = value.getDefiningOp();
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value x) { return foldScalar(x, loads); });
  SmallVector<OpFoldResult> results;
  EXPECT_TRUE(succeeded(op->fold(operands, results)));
  auto operand = dyn_cast<Value>(results.front());
  return operand ? foldScalar(operand, loads) : cast<Attribute>(results.front());
}

/// `body` defines `%sees` from `%i`, `%j` and `%two`, which are of the type `!t`. A mask that
/// `isTight` must be classified exactly wherever nothing is negative or near to wrapping round.
void checkRules(StringRef body, bool isTight) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<MWDialect>();
  for (StringRef type : {"i8", "i64"}) {
    std::string text = llvm::formatv(R"(!t = {0}
      !x = tensor<4xf32>
      func.func @test(%x: !x, %at: tensor<4x!t>) {{
        %r:3 = mw.attention_kernel [1, 1, 1, 4, 4, 1, 1] block 4 scale 1.0
            %x <[0, 1, 0, 0, 0]>, %x <[0, 1, 0, 0]>, %x <[0, 1, 0, 0]> : !x, !x, !x -> !x, !x, !x
            score {{} mask {{
          %i = mw.load %at <[0, 0, 0, 1, 0]> : tensor<4x!t>
          %j = mw.load %at <[0, 0, 0, 0, 1]> : tensor<4x!t>
          %two = arith.constant 2 : !t
          {1}
          mw.yield %sees : i1
        }
        return
      })",
                                     type, body);
    OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, &context);
    ASSERT_TRUE(module) << text;
    Region *mask = nullptr;
    module->walk([&](AttentionKernelOp op) { mask = &op.getMask(); });
    auto loads = llvm::to_vector_of<Value>(mask->getOps<LoadOp>());
    MaskBounds bounds(*mask, size_t(ScoreDim::Query), size_t(ScoreDim::Key));

    auto [lowest, highest] = fullRangeOf(loads[0].getType());
    SmallVector<Interval<int64_t>> intervals;
    for (int64_t low : {lowest, lowest + 1, int64_t{-4}, int64_t{-1}, int64_t{0}, int64_t{1},
                        int64_t{3}, int64_t{7}, highest - 2})
      intervals.append({{low, low}, {low, low + 2}});
    for (Interval<int64_t> queries : intervals) {
      for (Interval<int64_t> keys : intervals) {
        bool any = false, all = true;
        for (int64_t i = 0; i <= queries.high - queries.low; ++i) {
          for (int64_t j = 0; j <= keys.high - keys.low; ++j) {
            Attribute sees =
                foldScalar(mask->front().getTerminator()->getOperand(0),
                           {{loads[0], IntegerAttr::get(loads[0].getType(), queries.low + i)},
                            {loads[1], IntegerAttr::get(loads[1].getType(), keys.low + j)}});
            any |= cast<BoolAttr>(sees).getValue();
            all &= cast<BoolAttr>(sees).getValue();
          }
        }
        DenseMap<Value, int64_t> values = bounds.evaluate([&](Value input) {
          return input == loads[0] ? queries : input == loads[1] ? keys : Interval<int64_t>{2, 2};
        });
        bool seesAny = values.at(bounds.seesAny()) != 0, seesAll = values.at(bounds.seesAll()) != 0;
        bool isExact =
            isTight && std::min(queries.low, keys.low) >= 0 && std::max(queries.low, keys.low) < 10;
        ASSERT_TRUE(isExact ? seesAny == any && seesAll == all : seesAny >= any && seesAll <= all)
            << body.str() << " in " << type.str() << " over " << queries.low << ".." << queries.high
            << " and " << keys.low << ".." << keys.high;
      }
    }
  }
}

TEST(MaskBounds, Comparisons) {
  for (const char *predicate : {"eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"})
    checkRules(llvm::formatv("%sees = arith.cmpi {0}, %i, %j : !t", predicate).str(), true);
}

TEST(MaskBounds, Arithmetic) {
  for (std::string value :
       {"%v = arith.addi %i, %j", "%v = arith.subi %i, %j", "%v = arith.minsi %i, %j",
        "%v = arith.maxsi %i, %j", "%d = arith.subi %i, %j : !t  %v = math.absi %d"})
    checkRules(value + " : !t  %sees = arith.cmpi slt, %v, %two : !t", true);
}

TEST(MaskBounds, LogicAndSelection) {
  std::string conditions = R"(%d = arith.subi %i, %j : !t
                              %a = arith.cmpi sge, %i, %j : !t
                              %b = arith.cmpi slt, %d, %two : !t
                              )";
  for (const char *rest :
       {"%sees = arith.andi %a, %b : i1", "%sees = arith.ori %a, %b : i1",
        "%sees = arith.xori %a, %b : i1", "%sees = arith.cmpi slt, %a, %b : i1",
        "%v = arith.select %b, %i, %j : !t  %sees = arith.cmpi sgt, %v, %two : !t",
        "%v = arith.extui %a : i1 to !t  %sees = arith.cmpi slt, %v, %d : !t",
        "%v = arith.extsi %a : i1 to !t  %sees = arith.cmpi slt, %v, %d : !t",
        "%sees = arith.trunci %d : !t to i1"})
    checkRules(conditions + rest, false);
}

TEST(MaskBounds, AnOpWithoutARuleMayHaveAnyValue) {
  checkRules("%v = arith.muli %i, %j : !t  %sees = arith.cmpi slt, %v, %two : !t", false);
}

} // namespace
} // namespace mw::test
