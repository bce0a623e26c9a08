// A random program as it is being drawn: its mesh, its arguments, and the values that ops may use.
#pragma once

#include "ir/Program.h"
#include "ir/TensorBuilder.h"
#include "tests/unit/property/Dice.h"

namespace mw {

class ProgramDraft {
protected:
  static inline const std::vector<std::string> kMeshAxes{"dp", "tp", "sp"};
  static inline const std::vector<std::string> kLogicalAxes{"batch", "length", "heads", "embed"};
  static constexpr int64_t kMostDevices = 12, kMostElements = 2000;

  ProgramDraft(ModuleOp module, uint64_t seed)
      : dice(seed), b(module.getLoc(), module.getBodyRegion()) {
    element = dice.oneIn(3) ? Type(b.getF32Type()) : b.getF64Type();
    function = func::FuncOp::create(b, "main", b.getFunctionType({}, {}));
    b.setInsertionPointToStart(function.addEntryBlock());
    drawMesh(module);
    drawRules(module);
  }

  //===----------------------------------------------------------------------------------------===//
  // Meshes and shardings
  //===----------------------------------------------------------------------------------------===//

  void drawMesh(ModuleOp module) {
    do {
      std::vector<Mesh::Dimension> axes;
      for (const std::string &name : dice.shuffled(kMeshAxes))
        axes.push_back({name, dice.pick<int64_t>({1, 1, 2, 2, 3, 4, 6})});
      mesh = Mesh(axes);
    } while (mesh.deviceCount() > kMostDevices);
    setMesh(module, mesh);
  }

  void drawRules(ModuleOp module) {
    Rules rules;
    for (const std::string &name : dice.shuffled(kLogicalAxes)) {
      rules.push_back({name, dice.shuffled(kMeshAxes)});
      rules.back().axes.resize(dice.pick<size_t>({0, 1, 1, 1, 2}));
    }
    setRules(module, rules);
  }

  /// Deals whole axes and sub-axes to the dimensions, of which `favourite` gets the first.
  ShardingAttr sharding(int64_t rank, std::optional<int64_t> favourite = {}) {
    std::vector<Axis> axes;
    for (const auto &[name, size] : mesh.dimensions()) {
      Axis axis = *mesh.find(name);
      if (size >= 4 && dice.oneIn(3))
        llvm::append_values(axes, axis.head(2), axis.tail(2));
      else if (size > 1)
        axes.push_back(axis);
    }
    Sharding dealt = Sharding::replicated(rank);
    for (Axis axis : dice.shuffled(axes)) {
      if (!favourite && (rank == 0 || dice.oneIn(4)))
        continue;
      Splits &splits = dealt.dims[std::exchange(favourite, {}).value_or(dice.below(rank))];
      splits.push_back({axis, dice.oneIn(6) ? Placement::Zigzag : Placement::Contiguous});
      splits = canonical(splits);
    }
    return ShardingAttr::get(b.getContext(), dealt, mesh);
  }

  std::vector<std::string> names(size_t rank) {
    std::vector<std::string> drawn(rank);
    for (std::string &name : drawn)
      name = dice.oneIn(4) ? "" : dice.pick(kLogicalAxes);
    return drawn;
  }

  Value shard(Value x, std::optional<int64_t> favourite = {}) {
    return ConstrainOp::create(b, x.getType(), x, AxesAttr(), sharding(rankOf(x), favourite));
  }

  //===----------------------------------------------------------------------------------------===//
  // Operands
  //===----------------------------------------------------------------------------------------===//

  int64_t size() { return dice.pick<int64_t>({1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 19}); }
  int64_t dimOf(Value x) { return dice.below(rankOf(x)); }
  /// At least one of the dimensions, in any order.
  Shape someDimsOf(Value x) { return dice.sample(1 + dimOf(x), rankOf(x)); }

  Shape shape(size_t rank) {
    Shape drawn(rank);
    do
      std::ranges::generate(drawn, [&] { return size(); });
    while (elementCount(drawn) > kMostElements);
    return drawn;
  }

  BlockArgument declare(ArrayRef<int64_t> shape, Type type) {
    NamedAttrList attributes;
    if (dice.oneIn(2))
      attributes.set(kShardingAttr, sharding(shape.size()));
    else if (dice.oneIn(2))
      attributes.set(kAxesAttr, AxesAttr::get(b.getContext(), ArrayRef(names(shape.size()))));
    (void)function.insertArgument(function.getNumArguments(), RankedTensorType::get(shape, type),
                                  attributes.getDictionary(b.getContext()), b.getLoc());
    return function.getArguments().back();
  }

  Value argument(ArrayRef<int64_t> shape) { return pool.emplace_back(declare(shape, element)); }

  /// From `low` to just below `high`.
  Value integers(ArrayRef<int64_t> shape, int64_t low, int64_t high) {
    BlockArgument declared = declare(shape, b.getIntegerType(dice.pick<unsigned>({8, 32, 64})));
    function.setArgAttr(declared.getArgNumber(), kRangeAttr, b.getDenseI64ArrayAttr({low, high}));
    return declared;
  }

  /// One of the latest values that have a dimension and are small enough to build on.
  Value recent() {
    for (Value value : llvm::reverse(pool))
      if (rankOf(value) >= 1 && rankOf(value) <= 4 &&
          typeOf(value).getNumElements() <= kMostElements && !dice.oneIn(3))
        return value;
    return argument(shape(dice.between(1, 3)));
  }

  /// Something of this shape that depends on `x`.
  Value fit(Value x, ArrayRef<int64_t> shape) {
    while (rankOf(x) > shape.size())
      x = b.reduce(Reduction::Max, x, dimOf(x));
    ArrayRef<int64_t> last = shape.take_back(rankOf(x));
    if (shapeOf(x) != last)
      x = b.pad(x, Shape(last.size()), last, 0.5);
    return b.expand(x, shape, llvm::to_vector(llvm::seq<int64_t>(shape.size() - last.size())));
  }

  Value operand(ArrayRef<int64_t> shape) {
    for (Value value : dice.shuffled(pool))
      if (shapeOf(value) == shape && dice.oneIn(2))
        return value;
    return dice.oneIn(4) ? fit(recent(), shape) : argument(shape);
  }

  Value squash(Value x) { return b.apply<math::TanhOp>(x); }

  Dice dice;
  TensorBuilder b;
  func::FuncOp function;
  Mesh mesh;
  Type element;
  /// The floats that the next op may use, oldest first.
  std::vector<Value> pool;
};

} // namespace mw
