// Conversions of 16-bit floats, by arithmetic on their bits.
#include "codegen/cpu/emit/Elements.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mw::cpu {

static constexpr int64_t kF32Infinity = 0x7f800000, kF32Quiet = 0x00400000;
static constexpr int64_t kF16Infinity = 0x7c00, kF16Quiet = 0x0200, kF16Sign = 0x8000;
/// An f32 has this many more bits of fraction than an f16, and this much more bias.
static constexpr int64_t kExtraFraction = 13, kExtraBias = int64_t{127 - 15} << 23;

static bool isHalfWidth(Type element) { return element.isF16() || element.isBF16(); }

Type storedType(Type element) {
  if (element.isInteger(1))
    return IntegerType::get(element.getContext(), 8);
  return isHalfWidth(element) ? IntegerType::get(element.getContext(), 16) : element;
}

Type heldType(Type element) {
  return isHalfWidth(element) ? Float32Type::get(element.getContext()) : element;
}

static Expr widenF16(Expr stored) {
  Builder &b = stored.builder();
  if (b.subtarget.convertsF16)
    return convert(bitcast(stored, b.f16), b.f32);
  Expr bits = zeroExtend(stored, b.i32);
  Expr magnitude = bits & (kF16Sign - 1);
  Expr shifted = magnitude << kExtraFraction;
  Expr subnormal = bitcast(convert(magnitude, b.f32) * 0x1p-24, b.i32);
  Expr finite = select(magnitude < 0x400, subnormal, shifted + kExtraBias);
  Expr result = select(magnitude < kF16Infinity, finite, shifted | kF32Infinity);
  return bitcast(result | ((bits & kF16Sign) << 16), b.f32);
}

/// Adds what carries into bit `dropped` exactly when the bits below it round up.
static Expr addRounding(Expr bits, int64_t dropped) {
  return bits + ((bits >> dropped) & 1) + ((int64_t{1} << (dropped - 1)) - 1);
}

static Expr narrowToF16(Expr x) {
  Builder &b = x.builder();
  if (b.subtarget.convertsF16)
    return bitcast(convert(x, b.f16), b.i16);
  Expr magnitude = abs(x);
  Expr normal =
      addRounding(bitcast(magnitude, b.i32) - kExtraBias, kExtraFraction) >> kExtraFraction;
  // The last bit of 0.5 is worth as much as that of a subnormal f16, so this addition rounds.
  Expr subnormal = bitcast(magnitude + 0.5, b.i32) & 0x7ff;
  Expr result = select(magnitude < 0x1p-14, subnormal, min(normal, kF16Infinity));
  result = select(isNan(x), kF16Infinity | kF16Quiet, result);
  return convert(result | ((bitcast(x, b.i32) >> 16) & kF16Sign), b.i16);
}

Expr fromStored(Expr stored, Type element) {
  Builder &b = stored.builder();
  if (element.isInteger(1))
    return stored != 0;
  if (element.isBF16())
    return bitcast(zeroExtend(stored, b.i32) << 16, b.f32);
  return element.isF16() ? widenF16(stored) : stored;
}

Expr toStored(Expr held, Type element) {
  Builder &b = held.builder();
  if (element.isInteger(1))
    return zeroExtend(held, b.i8);
  if (element.isBF16())
    return convert(bitcast(held, b.i32) >> 16, b.i16);
  return element.isF16() ? narrowToF16(held) : held;
}

Expr addHalfPlace(Expr x) {
  Builder &b = x.builder();
  return bitcast(bitcast(x, b.i32) + 0x8000, b.f32);
}

Expr joinPair(Expr first, Expr second) {
  Builder &b = first.builder();
  return bitcast(bitcast(first, b.i32) >> 16 | (bitcast(second, b.i32) & -0x10000), b.f32);
}

std::array<Expr, 2> splitPair(Expr pair) {
  Builder &b = pair.builder();
  Expr bits = bitcast(pair, b.i32);
  return {bitcast(bits << 16, b.f32), bitcast(bits & -0x10000, b.f32)};
}

Expr addPairProducts(Expr a, Expr b, Expr sums) {
  Builder &builder = sums.builder();
  if (!builder.subtarget.dotsBF16 || builder.subtarget.isEmulated) {
    // In the instruction's order.
    for (size_t half : {1, 0})
      sums = multiplyAdd(splitPair(a)[half], splitPair(b)[half], sums);
    return sums;
  }
  Type halves = vectorOf(BFloat16Type::get(sums.type().getContext()), 2 * sums.lanes());
  return builder.intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", sums.type(),
                           {sums, builder.create<LLVM::BitcastOp>(halves, a.value()),
                            builder.create<LLVM::BitcastOp>(halves, b.value())});
}

/// An inexact result gets an odd last bit, so that rounding it again is like rounding `x` once.
static Expr roundToOddF32(Expr x) {
  Builder &b = x.builder();
  Expr nearest = convert(x, b.f32);
  Expr back = convert(nearest, b.f64);
  Expr towardZero = bitcast(nearest, b.i32) - convert(abs(back) > abs(x), b.i32);
  return bitcast(towardZero | convert(back != x, b.i32), b.f32);
}

Expr roundTo(Expr x, Type element) {
  Builder &b = x.builder();
  if (!isHalfWidth(element))
    return convert(x, heldType(element));
  if (x.element().isF64())
    x = roundToOddF32(x);
  if (element.isF16())
    return widenF16(narrowToF16(x));
  Expr bits = bitcast(x, b.i32);
  return bitcast(select(isNan(x), bits | kF32Quiet, addRounding(bits, 16)) & -0x10000, b.f32);
}

} // namespace mw::cpu
