// Calls, loops and branches.
#include "frontends/stablehlo/lower/CountedLoops.h"
#include "frontends/stablehlo/lower/Site.h"

namespace mw::stablehlo {

static Values inlineAs(const Site &site, Region &region, ValueRange arguments, TypeRange types) {
  Values results = site.importer.inlineRegion(region, arguments);
  site.require(llvm::equal(region.front().back().getOperandTypes(), types),
               "has a region that returns other types than it must");
  return results;
}

/// What the body hands on unchanged is used from outside the loop, and not carried.
static Values whileLoop(Site &site) {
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

  Type truth = RankedTensorType::get({}, b.getI1Type());
  auto pack = [&](const Values &state) {
    Values carries = inlineAs(site, condition, state, truth);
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

/// Each branch is a loop that takes one turn or none. `index` counts the branches, and the last is
/// also taken if it is out of range.
static Values branch(Site &site, Value index) {
  TensorBuilder &b = site.b;
  int64_t last = static_cast<int64_t>(site.op->getNumRegions()) - 1;
  site.require(last >= 0, "needs a branch");
  auto run = [&](int64_t number) {
    Values results = inlineAs(site, site.region(number), {}, site.op->getResultTypes());
    site.require(!llvm::is_contained(results, nullptr), "gives a tensor without elements");
    return results;
  };
  if (APInt known; matchPattern(index, m_ConstantInt(&known)))
    return run(static_cast<int64_t>(known.getLimitedValue(last)));

  index = b.apply<arith::MinUIOp>(index, b.constantLike(index, static_cast<double>(last)));
  Values results = llvm::map_to_vector(site.op->getResultTypes(),
                                       [&](Type type) { return b.constant(loweredType(type), 0); });
  for (int64_t number = 0; number <= last; ++number) {
    Value taken = b.equal(index, static_cast<double>(number));
    results.insert(results.begin(), taken);
    auto once = WhileOp::create(b, results);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(once.getBody());
    Values next = run(number);
    next.insert(next.begin(), b.constantLike(taken, 0));
    YieldOp::create(b, next);
    results = once.getResults().drop_front();
  }
  return results;
}

static Values ifElse(Site &site) {
  TensorBuilder &b = site.b;
  Type index = RankedTensorType::get({}, b.getI32Type());
  return branch(site, b.select(site.scalar(0, b.getI1Type()), b.constant(index, 0), 1));
}

void addControlFlow(Lowerings &lowerings) {
  lowerings["func.call"] = [](Site &site) {
    return site.importer.inlineCall(site.find("callee"), site.operands);
  };
  lowerings["stablehlo.composite"] = [](Site &site) {
    return site.importer.inlineCall(site.find("decomposition"), site.operands);
  };
  lowerings["stablehlo.case"] = [](Site &site) {
    return branch(site, site.scalar(0, site.b.getI32Type()));
  };
  lowerings["stablehlo.if"] = ifElse;
  lowerings["stablehlo.while"] = whileLoop;
}

} // namespace mw::stablehlo
