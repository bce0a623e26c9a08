// Scatter kernels, without atomics. Points that differ in a dimension that does not collide never
// share a place, so each such column has threads of its own. These all go through the colliding
// points in order, and a hash of the place says which of them owns it.

#include "codegen/FloatOps.h"
#include "codegen/cuda/kernels/Families.h"
#include "codegen/cuda/kernels/Pointwise.h"
#include "codegen/cuda/kernels/Total.h"

namespace mw::cuda {

constexpr int64_t kWantedThreads = 1 << 17, kMostOwners = 64;

void printScatter(Printer &out, ScatterKernelOp op) {
  ArrayRef<int64_t> domain = op.getDomain();
  size_t colliding = op.getCollidingDims();
  int64_t size = typeOf(op.getResult()).getNumElements();
  int64_t steps = elementCount(domain.take_front(colliding)),
          columns = elementCount(domain.drop_front(colliding));
  Total total{op.getReduction(), elementOf(op.getResult())};
  // Sums of 16-bit floats are kept as f32, and rounded once.
  bool widens = !op.getInto() && total.reduction == Reduction::Sum && total.element.isFloat() &&
                total.type() != total.element;
  DeviceView result = out.view(op.getResult(), 1),
             totals = widens ? out.addArray(total.type(), size) : result;

  if (!op.getInto()) {
    out.openThreads("_clear", size);
    out.line("{0}[thread] = {1}({2});", totals.pointer, typeName(totals.element), total.identity());
    out.close();
  }

  int64_t owners =
      std::clamp<int64_t>(std::min(kWantedThreads / columns, steps / 16), 1, kMostOwners);
  out.openThreads("", owners * columns, countFloatOps(op.getBody()) * steps * columns);
  out.line("const {0} owner = thread / {1}, column = thread % {1};", out.countType(), columns);
  out.declareIndices("column", domain, colliding, domain.size());
  out.open("for ({0} step = 0; step < {1}; ++step)", out.countType(), steps);
  out.declareIndices("step", domain, 0, colliding);
  IndexExprs indices = Printer::indicesOf(domain), ofStep = indices, ofColumn = indices;
  std::fill(ofStep.begin() + colliding, ofStep.end(), "0");
  std::fill_n(ofColumn.begin(), colliding, "0");
  ValueRange yielded = Printer::yieldsOf(op.getBody());
  std::string shift = out.print(yielded[1], indices)[0];
  DeviceView access = out.view(op.getResult(), op.getAccess());
  out.line("const i64 row = {0} + ({1});", shift, access.offsetAt(ofStep));
  out.line("if ({0}u32(u64(row) * 0x9E3779B97F4A7C15 >> 32) % {1} != owner)",
           op.getInto() ? shift + " < 0 || " : "", owners);
  out.line("  continue;");
  access.offset = 0;
  std::string value = out.print(yielded[0], indices)[0];
  out.line("auto &place = {0}[row + ({1})];", totals.pointer, access.offsetAt(ofColumn));
  out.line("place = {0}({1});", typeName(totals.element),
           op.getInto() ? value : total.from("place") + ".add(" + value + ").value");
  out.close();
  out.close();

  if (widens)
    printPointwise(out, "_round", size, totals, nullptr, result);
}

} // namespace mw::cuda
