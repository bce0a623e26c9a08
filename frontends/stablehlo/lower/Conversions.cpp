// Constants, and the ops that change how a number is represented.
#include "frontends/stablehlo/lower/Conversions.h"

#include "frontends/lowering/FloatBits.h"
#include "frontends/stablehlo/lower/Lowerings.h"

namespace mw::stablehlo {

/// As in XLA, a float beyond the integers gives the nearest of them, and NaN gives 0.
static Value saturate(TensorBuilder &b, Value floats, Type element, bool toUnsigned) {
  Value x = b.convert(floats, getAccumulatorType(elementOf(floats)));
  Type type = typeOf(x).clone(element);
  double limit = std::ldexp(1, static_cast<int>(element.getIntOrFloatBitWidth()) - !toUnsigned);
  Value raised = b.max(x, b.constantLike(x, toUnsigned ? 0 : -limit));
  Value inside =
      toUnsigned ? b.apply<arith::FPToUIOp>(type, raised) : b.apply<arith::FPToSIOp>(type, raised);
  Value highest = toUnsigned ? b.constant(type, -1) : b.identity(type, Combiner::Min);
  return b.select(b.less(x, limit), inside, b.select(b.equal(x, x), highest, 0));
}

Value convert(TensorBuilder &b, Value tensor, bool fromUnsigned, Type sourceType) {
  Type element = loweredType(sourceType).getElementType(), type = typeOf(tensor).clone(element);
  if (elementOf(tensor).isFloat() && element.isInteger() && !element.isInteger(1))
    return saturate(b, tensor, element, getElementTypeOrSelf(sourceType).isUnsignedInteger());
  if (fromUnsigned && element.isFloat())
    return b.apply<arith::UIToFPOp>(type, tensor);
  if (fromUnsigned && element.getIntOrFloatBitWidth() > bitWidthOf(tensor))
    return b.apply<arith::ExtUIOp>(type, tensor);
  return b.convert(tensor, element);
}

static Values convertOp(OpSite &site) {
  site.type();
  return {convert(site.b, site[0], site.elementKind(1) == ElementKind::Unsigned,
                  site.op->getResult(0).getType())};
}

/// Between widths, the last dimension counts the narrow parts, from the least significant on.
static Values bitcastConvert(OpSite &site) {
  TensorBuilder &b = site.b;
  Type element = site.type().getElementType();
  unsigned from = bitWidthOf(site[0]), to = element.getIntOrFloatBitWidth();
  site.require(from == to || std::min(from, to) > 1, "is not supported on i1");
  Value bits = bitsOf(b, site[0]);
  auto offsets = [&](Value parts, unsigned width) {
    return b.convert(b.mul(b.iota(shapeOf(parts), rankOf(parts) - 1), width), elementOf(parts));
  };
  if (from > to) {
    Numbers shape(shapeOf(bits));
    shape.push_back(from / to);
    bits = b.expand(bits, shape, std::ssize(shape) - 1);
    bits = b.convert(b.apply<arith::ShRUIOp>(bits, offsets(bits, to)), b.getIntegerType(to));
  } else if (from < to) {
    site.require(rankOf(bits) > 0 && shapeOf(bits).back() == to / from,
                 "needs a last dimension of " + Twine(to / from));
    bits = b.apply<arith::ExtUIOp>(typeOf(bits).clone(b.getIntegerType(to)), bits);
    bits = b.reduce(Reduction::Sum, b.apply<arith::ShLIOp>(bits, offsets(bits, from)),
                    typeOf(bits).getRank() - 1);
  }
  return {bitcast(b, bits, element)};
}

/// The pretty form has both numbers in one word, such as `e5m10`.
static Values reducePrecisionOp(OpSite &site) {
  site.require(site.elementKind(1) == ElementKind::Float, "needs floats");
  int64_t exponentBits = 0, mantissaBits = 0;
  if (StringRef format = site.word("format"); format.empty()) {
    exponentBits = site.numbers("exponent_bits", 1).front();
    mantissaBits = site.numbers("mantissa_bits", 1).front();
  } else {
    auto [exponent, mantissa] = format.split('m');
    site.require(exponent.consume_front("e") && llvm::to_integer(exponent, exponentBits, 10) &&
                     llvm::to_integer(mantissa, mantissaBits, 10),
                 "needs a format such as e5m10");
  }
  site.require(exponentBits >= 1 && mantissaBits >= 0,
               "needs at least 1 exponent bit and 0 mantissa bits");
  return {reducePrecision(site.b, site[0], exponentBits, mantissaBits)};
}

/// The elements of a `dense_resource<...>`, or null if the file lacks them. A boolean is a byte.
static Attribute readResource(DenseResourceElementsAttr resource, RankedTensorType type) {
  ArrayRef<char> bytes = resource.getData();
  if (std::ssize(bytes) != type.getNumElements() * byteWidth(getDType(type)))
    return {};
  if (!type.getElementType().isInteger(1))
    return DenseElementsAttr::getFromRawBuffer(resource.getType(), bytes);
  auto booleans = llvm::map_to_vector(bytes, [](char byte) { return byte != 0; });
  return DenseElementsAttr::get(resource.getType(), ArrayRef(booleans));
}

static Values constant(OpSite &site) {
  RankedTensorType type = site.type(), declared = typeOf(site.op->getResult(0));
  Attribute given = site.find("value");
  if (auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(given);
      resource && resource.getType() == declared)
    given = readResource(resource, type);
  auto value = dyn_cast_if_present<DenseIntOrFPElementsAttr>(given);
  site.require(
      value && value.getType() == declared && !declared.getEncoding(),
      "needs its elements as dense<...>; print the module without eliding large constants, "
      "or make them arguments");
  return {arith::ConstantOp::create(site.b, value.bitcast(type.getElementType()))};
}

void addConversions(Lowerings &lowerings) {
  for (StringRef name : {"chlo.constant", "sdy.constant", "stablehlo.constant"})
    lowerings[name] = constant;
  lowerings["stablehlo.bitcast_convert"] = bitcastConvert;
  lowerings["stablehlo.convert"] = convertOp;
  lowerings["stablehlo.reduce_precision"] = reducePrecisionOp;
}

} // namespace mw::stablehlo
