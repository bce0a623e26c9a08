// Calls, loops and branches.
#include "frontends/stablehlo/lower/CountedLoops.h"
#include "frontends/stablehlo/lower/Lowerings.h"

namespace mw::stablehlo {

static Values inlineAs(const OpSite &site, Region &region, ValueRange arguments, TypeRange types) {
  Values results = site.importer.inlineRegion(region, arguments);
  site.require(llvm::equal(region.front().back().getOperandTypes(), types),
               "has a region that returns other types than it must");
  return results;
}

/// The condition is computed before the loop and at the end of each iteration. Values that the body
/// returns unchanged are used from outside, and not carried.
static Values whileLoop(OpSite &site) {
  TensorBuilder &b = site.b;
  Region &condition = site.region(0), &body = site.region(1);
  OperandRange returned = body.front().back().getOperands();
  site.require(llvm::equal(site.op->getOperandTypes(), site.op->getResultTypes()) &&
                   returned.size() == site.operands.size() &&
                   body.getNumArguments() == site.operands.size(),
               "must take, carry and give values of the same types");
  auto carried = llvm::filter_to_vector(llvm::seq(returned.size()), [&](size_t index) {
    return site.operands[index] && returned[index] != body.getArgument(index);
  });

  Type boolean = RankedTensorType::get({}, b.getI1Type());
  auto pack = [&](const Values &state) {
    Values carries = inlineAs(site, condition, state, boolean);
    for (size_t index : carried)
      carries.push_back(state[index]);
    return carries;
  };
  auto unpack = [&](ValueRange carries) {
    Values state = site.operands;
    for (auto [index, carry] : llvm::zip(carried, carries.drop_front()))
      state[index] = carry;
    return state;
  };

  Values inits = pack(site.operands);
  if (matchPattern(inits.front(), m_Zero()))
    return site.operands;
  auto loop = WhileOp::create(b, inits);
  {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(loop.getBody());
    YieldOp::create(
        b, pack(inlineAs(site, body, unpack(loop.getCarries()), site.op->getResultTypes())));
  }
  return unpack(raiseCountedLoop(b, loop));
}

/// The results of one region of a branching op, less those without elements.
static Values inlineBranch(const OpSite &site, int64_t number) {
  Values results = inlineAs(site, site.region(number), {}, site.op->getResultTypes());
  llvm::erase(results, nullptr);
  return results;
}

/// A binary search for `index` among the regions from `first` to `last`.
static Values dispatch(const OpSite &site, Value index, int64_t first, int64_t last) {
  TensorBuilder &b = site.b;
  if (first == last)
    return inlineBranch(site, first);
  SmallVector<Type> types;
  for (Value result : site.op->getResults())
    if (!isEmpty(result))
      types.push_back(loweredType(result.getType()));

  int64_t middle = (first + last + 1) / 2;
  // Compared as unsigned, a negative index is beyond the last.
  Value isLow = b.apply<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                                       b.constantLike(index, static_cast<double>(middle)));
  auto branch = IfOp::create(b, types, isLow);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(&branch.getThenRegion().front());
  YieldOp::create(b, dispatch(site, index, first, middle - 1));
  b.setInsertionPointToEnd(&branch.getElseRegion().front());
  YieldOp::create(b, dispatch(site, index, middle, last));
  return branch.getResults();
}

/// Runs the region that `index` numbers, or the last if it is out of range.
static Values branch(OpSite &site, Value index) {
  int64_t last = static_cast<int64_t>(site.op->getNumRegions()) - 1;
  site.require(last >= 0, "needs a branch");
  APInt known;
  Values taken = matchPattern(index, m_ConstantInt(&known))
                     ? inlineBranch(site, static_cast<int64_t>(known.getLimitedValue(last)))
                     : dispatch(site, index, 0, last);
  size_t next = 0;
  return llvm::map_to_vector(site.op->getResults(), [&](Value result) {
    return isEmpty(result) ? Value() : taken[next++];
  });
}

static Values ifElse(OpSite &site) {
  TensorBuilder &b = site.b;
  Type index = RankedTensorType::get({}, b.getI32Type());
  return branch(site, b.select(site.scalar(0, b.getI1Type()), b.constant(index, 0), 1));
}

static Values namedComputation(OpSite &site) {
  Values arguments;
  for (auto [index, operand] : llvm::enumerate(site.operands))
    arguments.push_back(
        site.importer.getShardings().constrain(site.b, operand, site.find("in_shardings"), index));
  return site.importer.inlineRegion(site.region(0), arguments);
}

void addControlFlow(Lowerings &lowerings) {
  lowerings["sdy.named_computation"] = namedComputation;
  lowerings["func.call"] = [](OpSite &site) {
    return site.importer.inlineCall(site.find("callee"), site.operands);
  };
  lowerings["stablehlo.composite"] = [](OpSite &site) {
    return site.importer.inlineCall(site.find("decomposition"), site.operands);
  };
  lowerings["stablehlo.case"] = [](OpSite &site) {
    return branch(site, site.scalar(0, site.b.getI32Type()));
  };
  lowerings["stablehlo.if"] = ifElse;
  lowerings["stablehlo.while"] = whileLoop;
}

} // namespace mw::stablehlo
