#include "codegen/cuda/kernels/Pointwise.h"

#include "codegen/FloatOps.h"
#include "codegen/cuda/kernels/Families.h"

namespace mw::cuda {

int64_t choosePackLength(ArrayRef<int64_t> domain, ArrayRef<DeviceView> views, Region *body) {
  int64_t narrowest = 4;
  for (const DeviceView &view : views)
    narrowest = std::min(narrowest, byteWidth(getDType(view.element)));
  if (body)
    for (LoadOp load : body->getOps<LoadOp>())
      narrowest = std::min(narrowest, byteWidth(getDType(load.getType())));
  return domain.empty() ? 1 : std::gcd<int64_t>(domain.back(), narrowest == 4 ? 4 : 8);
}

void printPack(Printer &out, ArrayRef<int64_t> domain, int64_t length, ArrayRef<DeviceView> inputs,
               Region *body, function_ref<void(ArrayRef<std::string>)> use) {
  IndexExprs first = Printer::indicesOf(domain), indices = first;
  if (length > 1)
    indices.back() = "(" + first.back() + " + next)";
  int packs = 0;
  auto preload = [&](const DeviceView &view) -> std::optional<std::string> {
    if (length == 1 || !view.holdsPacks(length))
      return std::nullopt;
    out.line("const auto pack{0} = loadPack<{1}>(&{2});", packs, length, view.at(first));
    return llvm::formatv("pack{0}[next]", packs++).str();
  };

  auto values = llvm::map_to_vector(
      inputs, [&](const DeviceView &view) { return preload(view).value_or(view.at(indices)); });
  DenseMap<Value, std::string> loaded;
  if (body) {
    for (auto [argument, value] : llvm::zip_equal(body->getArguments(), values))
      out.bind(argument, value);
    for (LoadOp load : body->getOps<LoadOp>())
      if (auto element = load.getDynamicOffset()
                             ? std::nullopt
                             : preload(out.view(load.getTensor(), load.getAccess())))
        loaded[load] = *element;
  }
  if (length > 1) {
    out.line("#pragma unroll");
    out.open("for (i32 next = 0; next < {0}; ++next)", length);
  }
  use(body ? out.print(Printer::yieldsOf(*body), indices, loaded) : values);
  if (length > 1)
    out.close();
}

/// All loads come before any store, since a result may replace an operand.
void printPointwise(Printer &out, StringRef suffix, ArrayRef<int64_t> domain,
                    ArrayRef<DeviceView> inputs, Region *body, ArrayRef<DeviceView> outputs,
                    int64_t flops) {
  int64_t length = choosePackLength(domain, outputs, body);
  out.openThreads(suffix, elementCount(domain) / length, flops);
  out.line("const {0} point = thread * {1};", out.countType(), length);
  out.declareIndices("point", domain, 0, domain.size());
  for (auto [index, output] : llvm::enumerate(outputs))
    out.line("Pack<{0}, {1}> result{2};", typeName(output.element), length, index);
  printPack(out, domain, length, inputs, body, [&](ArrayRef<std::string> values) {
    for (auto [index, output, value] : llvm::enumerate(outputs, values))
      out.line("result{0}[{1}] = {2}({3});", index, length > 1 ? "next" : "0",
               typeName(output.element), value);
  });
  for (auto [index, output] : llvm::enumerate(outputs))
    out.line("storeAligned({0} + point, result{1});", output.pointer, index);
  out.close();
}

void printElementwise(Printer &out, MapKernelOp op) {
  auto results =
      llvm::map_to_vector(op.getResults(), [&](Value result) { return out.view(result, 1); });
  printPointwise(out, "", op.getDomain(), {}, &op.getBody(), results,
                 countFloatOps(op.getBody()) * elementCount(op.getDomain()));
}

} // namespace mw::cuda
