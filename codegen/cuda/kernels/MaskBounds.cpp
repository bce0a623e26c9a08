#include "codegen/cuda/kernels/MaskBounds.h"

namespace mw::cuda {

namespace {

enum Side : uint8_t { Queries = 1, Keys = 2, Both = Queries | Keys };

DenseMap<Value, unsigned> findSides(Region &mask) {
  DenseMap<Value, unsigned> sides;
  for (Operation &op : mask.front().without_terminator()) {
    unsigned side = 0;
    if (auto access = op.getAttrOfType<AccessAttr>("access")) {
      auto moves = [&](ScoreDim dim) { return access.getStrides()[static_cast<size_t>(dim)] != 0; };
      side = (moves(ScoreDim::Group) || moves(ScoreDim::Query) ? Queries : 0) |
             (moves(ScoreDim::Key) ? Keys : 0);
    }
    for (Value operand : op.getOperands())
      side |= sides.lookup(operand);
    sides[op.getResult(0)] = side;
  }
  return sides;
}

/// The function of device/Intervals.cuh, or an empty string.
std::string ruleOf(Operation *op) {
  std::string name = op->getName().stripDialect().str();
  bool onBits = op->getNumOperands() > 0 && op->getOperand(0).getType().isInteger(1);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return onBits ? "" : stringifyEnum(compare.getPredicate()).str();
  if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(op))
    return onBits ? name : "";
  if (isa<arith::MinSIOp, arith::MaxSIOp>(op))
    return onBits ? "" : name;
  if (isa<arith::ExtUIOp>(op) ||
      (!onBits && isa<arith::AddIOp, arith::SubIOp, arith::ExtSIOp, arith::TruncIOp>(op)))
    return llvm::formatv("{0}<{1}>", name, op->getResult(0).getType().getIntOrFloatBitWidth());
  return "";
}

struct Judge {
  Printer &out;
  DenseMap<Value, unsigned> sides;
  SmallVector<Value> ofQueries = {}, ofKeys = {};
  DenseMap<Value, std::string> known{0};

  std::string bound(Value value) {
    if (known.contains(value))
      return known[value];
    if (sides[value] != Both) {
      SmallVector<Value> &scanned = sides[value] == Keys ? ofKeys : ofQueries;
      scanned.push_back(value);
      return known[value] = llvm::formatv("{0}[{1}]", sides[value] == Keys ? "ofKeys" : "ofQueries",
                                          scanned.size() - 1);
    }
    Operation *op = value.getDefiningOp();
    std::string rule = ruleOf(op);
    if (rule.empty())
      return llvm::formatv("interval::any<{0}>()", value.getType().getIntOrFloatBitWidth());
    auto operands =
        llvm::map_to_vector(op->getOperands(), [&](Value operand) { return bound(operand); });
    std::string name = "bounds" + std::to_string(known.size());
    out.line("const Interval {0} = interval::{1}({2});", name, rule, llvm::join(operands, ", "));
    return known[value] = name;
  }
};

} // namespace

void printMaskBounds(Printer &out, Region &mask, ArrayRef<std::string> indices) {
  Judge judge{out, mask.empty() ? DenseMap<Value, unsigned>() : findSides(mask)};
  out.open("__device__ Interval judge(const Interval *ofQueries, const Interval *ofKeys) const");
  out.line("return {0};", mask.empty() ? "{1, 1}" : judge.bound(Printer::yieldsOf(mask)[0]));
  out.close();
  out.line("static constexpr i32 kBounds = {0};",
           std::max({judge.ofQueries.size(), judge.ofKeys.size(), size_t{1}}));
  for (const auto &[side, values] : {std::pair("Query", judge.ofQueries), {"Key", judge.ofKeys}}) {
    out.open("__device__ void bound{0}(Pair at, Interval *bounds) const", side);
    for (auto [index, name] : llvm::enumerate(out.print(values, indices)))
      out.line("bounds[{0}].include({1});", index, name);
    out.close();
  }
}

} // namespace mw::cuda
