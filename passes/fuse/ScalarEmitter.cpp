#include "passes/fuse/ScalarEmitter.h"

namespace mw {

Value lookThroughViews(Value tensor, IndexMap &map) {
  while (tensor.getDefiningOp() && isView(tensor.getDefiningOp())) {
    map = tensor.getDefiningOp<ViewOpInterface>().indexOperand(map);
    tensor = tensor.getDefiningOp()->getOperand(0);
  }
  return tensor;
}

IndexMap indexOfCodes(IndexMap map) {
  map.indices.erase(map.indices.end() - 2);
  return map;
}

Located locate(Value tensor, IndexMap map, Store store) {
  tensor = lookThroughViews(tensor, map);
  return {store(tensor), map.flatten(shapeOf(tensor))};
}

Value ScalarEmitter::widen(DequantizeOp op, Value byte, IndexMap map) {
  map.indices.pop_back();
  Value place =
      DequantizeOp::codesInByte(op.getCodeType()) > 1 ? index(map.indices.back()) : Value();
  map.indices.pop_back();
  return op.widen(b, byte, place, load(op.getScales(), map));
}

Value ScalarEmitter::element(Value tensor, const IndexMap &map) {
  Value &scalar = known[{tensor.getAsOpaquePointer(), map}];
  if (!scalar) {
    Operation *op = tensor.getDefiningOp();
    scalar = op && plan.isInlined(op) ? compute(op, map) : load(tensor, map);
  }
  return scalar;
}

void ScalarEmitter::define(Value tensor, const IndexMap &map, Value scalar) {
  known[{tensor.getAsOpaquePointer(), map}] = b.convert(scalar, elementOf(tensor));
}

Value ScalarEmitter::compute(Operation *op, const IndexMap &map) {
  if (isView(op))
    return element(op->getOperand(0), cast<ViewOpInterface>(op).indexOperand(map));
  if (auto gather = dyn_cast<GatherOp>(op))
    return computeGather(gather, map);
  if (auto pad = dyn_cast<PadOp>(op))
    return computePad(pad, map);
  if (auto narrow = dyn_cast<DequantizeOp>(op))
    return b.convert(widen(narrow, load(narrow.getCodes(), indexOfCodes(map)), map),
                     elementOf(narrow));
  if (auto iota = dyn_cast<IotaOp>(op))
    return b.convert(index(map.indices[iota.getDim()]), elementOf(iota));
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return arith::ConstantOp::create(
        b,
        cast<TypedAttr>(cast<SplatElementsAttr>(constant.getValue()).getSplatValue<Attribute>()));

  IRMapping scalars;
  for (Value operand : op->getOperands())
    scalars.map(operand, element(operand, map));
  Operation *scalar = b.clone(*op, scalars);
  scalar->setDiscardableAttrs(b.getDictionaryAttr({}));
  Value result = scalar->getResult(0);
  result.setType(elementOf(result));
  return result;
}

Value ScalarEmitter::offset(Value indices, const IndexMap &map, int64_t size, int64_t stride,
                            bool dropsOutside) {
  Value wanted = b.convert(element(indices, map), b.getI64Type());
  Value clamped = b.clamp(wanted, 0, static_cast<double>(size - 1));
  Value offset = stride == 1 ? clamped : b.mul(clamped, static_cast<double>(stride));
  return dropsOutside ? b.select(b.equal(wanted, clamped), offset, -1) : offset;
}

Value ScalarEmitter::index(const Affine &affine) {
  return IndexOp::create(b, affine.toAccess(b.getContext()));
}

/// Each dynamic index, which must be in range, takes the place of one dimension's affine index.
Value ScalarEmitter::load(Value tensor, IndexMap map,
                          ArrayRef<std::pair<size_t, Value>> dynamicIndices) {
  for (auto [dim, dynamic] : dynamicIndices)
    map.indices[dim] = map.zero();
  Located found = locate(tensor, map, store);

  Value offset;
  for (auto [dim, dynamic] : dynamicIndices) {
    IndexMap next = map;
    next.indices[dim].offset = 1;
    int64_t stride = locate(tensor, next, store).place.offset - found.place.offset;
    Value step = b.mul(dynamic, static_cast<double>(stride));
    offset = offset ? b.add(offset, step) : step;
  }
  return LoadOp::create(b, found.buffer, found.place.toAccess(b.getContext()), offset);
}

Value ScalarEmitter::computeGather(GatherOp op, const IndexMap &map) {
  Subscripts subscripts = op.getSubscripts();
  auto mapOf = [&](StringRef letters) {
    IndexMap inner{map.domainRank, {}};
    for (char letter : letters) {
      size_t dim = subscripts.result.find(letter);
      inner.indices.push_back(dim == StringRef::npos ? map.zero() : map.indices[dim]);
    }
    return inner;
  };
  size_t dim = op.getIndexedDim();
  Value wanted = offset(op.getIndices(), mapOf(subscripts.rhs), shapeOf(op.getTable())[dim]);
  return load(op.getTable(), mapOf(subscripts.lhs), {{dim, wanted}});
}

/// Loads the nearest element of the input, and then replaces it if it was not the one wanted.
Value ScalarEmitter::computePad(PadOp op, const IndexMap &map) {
  IndexMap inner = map;
  SmallVector<std::pair<size_t, Value>> clamped;
  Value inside;
  for (auto [dim, offset, size] : llvm::enumerate(op.getOffsets(), shapeOf(op.getInput()))) {
    inner.indices[dim].offset -= offset;
    if (offset <= 0 && offset + size >= shapeOf(op)[dim])
      continue;
    Value wanted = index(inner.indices[dim]);
    clamped.emplace_back(dim, b.clamp(wanted, 0, static_cast<double>(size - 1)));
    inside = b.both(inside, b.equal(wanted, clamped.back().second));
  }
  Value loaded = load(op.getInput(), inner, clamped);
  return inside ? b.select(inside, loaded, arith::ConstantOp::create(b, op.getFill())) : loaded;
}

} // namespace mw
