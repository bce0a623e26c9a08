// Conversions and comparisons, which take integers and floats alike.

#include "tests/cuda-simulator/ptx/instructions/Rounding.h"

namespace simulator::ptx {

static Wide clampedTo(Type type, Wide value) {
  Wide most = type.mask() >> (type.isSigned() ? 1 : 0);
  return std::clamp<Wide>(value, type.isSigned() ? -most - 1 : 0, most);
}

static Action convertInteger(Decoder &in, Type result, Type type) {
  Slot to = in.slot(0), from = in.slot(1);
  if (!result.isFloat())
    return [=, saturates = in.take("sat")](Lane &lane) {
      Wide value = type.integer(lane.get(from));
      lane.set(to, result.ofInteger(saturates ? clampedTo(result, value) : value));
    };
  return [=, rounding = Rounding(in)](Lane &lane) {
    lane.set(to, rounding.round(result, [&]() -> double {
      volatile auto exact = static_cast<long double>(type.integer(lane.get(from)));
      return result.bits == 64 ? static_cast<double>(exact) : static_cast<float>(exact);
    }));
  };
}

static Action convertFloat(Decoder &in, Type result, Type type) {
  using Function = double (*)(double);
  std::optional<size_t> whole = in.takeOneOf({"rni", "rzi", "rmi", "rpi"});
  Function toWhole = whole ? std::array<Function, 4>{::nearbyint, ::trunc, ::floor, ::ceil}[*whole]
                           : [](double value) { return value; };
  Rounding rounding(in);
  Slot to = in.slot(0), from = in.slot(1);
  auto read = [=](Lane &lane, Slot slot) { return toWhole(rounding.read(type, lane.get(slot))); };
  if (!result.isFloat())
    return [=](Lane &lane) {
      double value = std::clamp(read(lane, from), -0x1p100, 0x1p100);
      Wide ofNaN = result.bits == 64 || type.bits == 64 ? Wide{1} << (result.bits - 1) : 0;
      lane.set(to, result.ofInteger(
                       std::isnan(value) ? ofNaN : clampedTo(result, static_cast<Wide>(value))));
    };
  auto convert = [=](Lane &lane, Slot slot) {
    return rounding.round(result, [&] { return read(lane, slot); });
  };
  if (result.elements == 1)
    return [=](Lane &lane) { lane.set(to, convert(lane, from)); };
  return [=, low = in.slot(2)](Lane &lane) {
    lane.set(to, convert(lane, from) << 16 | convert(lane, low));
  };
}

/// `setp.CMP[.and].TYPE p[|q], a, b[, c]`.
static Action decodeComparison(Decoder &in) {
  enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
  // The place of a name in this list, plus one, is the set of outcomes for which it holds.
  std::optional<size_t> named = in.takeOneOf(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  size_t holds =
      named ? *named + 1 : std::array{1, 3, 4, 6}[in.needOneOf({"lo", "ls", "hi", "hs"})];
  std::optional<size_t> logic = in.takeOneOf({"and", "or", "xor"});
  Type type = in.takeType();
  if (type.elements != 1)
    Decoder::refuse();
  Slot third = logic ? in.linker.slotOf(in.operand(3).name) : 0;
  bool negates = logic && in.operand(3).isNegated;
  return [=, rounding = Rounding(in), to = in.slots(0), a = in.slot(1),
          b = in.slot(2)](Lane &lane) {
    auto compare = [](auto x, auto y) {
      return x < y ? Less : x == y ? Equal : x > y ? Greater : Unordered;
    };
    Outcome outcome =
        type.isFloat() ? compare(rounding.read(type, lane.get(a)), rounding.read(type, lane.get(b)))
                       : compare(type.integer(lane.get(a)), type.integer(lane.get(b)));
    bool other = logic && lane.test(third) != negates;
    for (bool value = (holds & outcome) != 0; Slot slot : to) {
      bool joined = !logic        ? value
                    : *logic == 0 ? value && other
                    : *logic == 1 ? value || other
                                  : value != other;
      lane.set(slot, joined ? 1 : 0);
      value = !value;
    }
  };
}

Action decodeConversion(Decoder &in) {
  if (in.opcode == "setp")
    return decodeComparison(in);
  if (in.opcode != "cvt")
    return {};
  Type result = in.takeType(), type = in.takeType();
  return (type.isFloat() ? convertFloat : convertInteger)(in, result, type);
}

} // namespace simulator::ptx
