#include "codegen/cuda/kernels/TileClassifier.h"

#include "codegen/cuda/Expressions.h"
#include "ir/MaskBounds.h"

namespace mw::cuda {

int64_t printTileClassifier(Printer &out, Region &mask, ArrayRef<std::string> indices) {
  std::optional<MaskBounds> bounds;
  if (!mask.empty())
    bounds.emplace(mask, ArrayRef{size_t(ScoreDim::Group), size_t(ScoreDim::Query)},
                   size_t(ScoreDim::Key));

  // One thread classifies a tile, so it does not scan a load that changes along both sides.
  SmallVector<Value> scanned;
  for (Value input : bounds ? bounds->inputs() : ArrayRef<Value>()) {
    auto [low, high] = bounds->boundsOf(input);
    if (bounds->sidesOf(input) == TileSides::Both) {
      Interval<int64_t> range = fullRangeOf(input.getType());
      out.bind(low, "i64(" + literal(IntegerAttr::get(low.getType(), range.low)) + ")");
      out.bind(high, "i64(" + literal(IntegerAttr::get(high.getType(), range.high)) + ")");
      continue;
    }
    out.bind(low, llvm::formatv("inputs[{0}].low", scanned.size()));
    out.bind(high, llvm::formatv("inputs[{0}].high", scanned.size()));
    scanned.push_back(input);
  }
  int64_t inputs = std::max<int64_t>(std::ssize(scanned), 1);
  out.line("static constexpr i32 kInputs = {0};", inputs);

  for (bool ofKeys : {false, true}) {
    auto values = llvm::filter_to_vector(scanned, [&](Value input) {
      return (bounds->sidesOf(input) == TileSides::Keys) == ofKeys;
    });
    out.open("__device__ void bound{0}(Pair at, Interval *inputs) const", ofKeys ? "Key" : "Query");
    for (auto [input, name] : llvm::zip_equal(values, out.print(values, indices)))
      out.line("inputs[{0}].include({1});", llvm::find(scanned, input) - scanned.begin(), name);
    out.close();
  }

  out.open("__device__ Verdict classify(const Interval *inputs) const");
  out.line("return {{{0}};",
           bounds ? llvm::join(out.print({bounds->seesAny(), bounds->seesAll()}, {}), ", ")
                  : "true, true");
  out.close();
  return inputs;
}

} // namespace mw::cuda
