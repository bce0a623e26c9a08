// Arithmetic on integers, bits and predicates.

#include "tests/cuda-simulator/ptx/Decoder.h"

namespace simulator::ptx {
namespace {

/// Each operand is read as `type`. Counts and positions are small, so that does for them too.
template <typename Function>
Action integerAction(Decoder &in, Type result, Type type, Function function) {
  auto operandOr = [&](size_t index) { return in.slot(std::min(index, in.operandCount() - 1)); };
  return [=, to = in.slot(0), a = in.slot(1), b = operandOr(2), c = operandOr(3)](Lane &lane) {
    lane.set(to, result.ofInteger(
                     function(type.integer(lane.get(a)), type.integer(lane.get(b)), lane.get(c))));
  };
}

/// `add`, `sub`, `mul` and `mad`, with a carry in or out.
Action decodeSum(Decoder &in, Type type) {
  bool takesCarry = in.opcode.ends_with('c'), givesCarry = in.take("cc");
  bool multiplies = in.opcode.starts_with('m'), subtracts = in.opcode.starts_with("sub");
  enum Half : uint8_t { Low, High, Whole };
  size_t half = multiplies ? in.needOneOf({"lo", "hi", "wide"}) : Low;
  Type result{type.kind, half == Whole ? 2 * type.bits : type.bits};
  Slot last = in.opcode == "mul" ? in.linker.literal(0) : in.slot(multiplies ? 3 : 2);
  return [=, to = in.slot(0), a = in.slot(1), b = in.slot(2)](Lane &lane) {
    auto first = static_cast<unsigned __int128>(type.integer(lane.get(a)));
    if (multiplies)
      first = first * type.integer(lane.get(b)) >> (half == High ? type.bits : 0);
    Wide second = Wide{lane.get(last) & result.mask()} + (takesCarry && lane.carry ? 1 : 0);
    Wide sum = static_cast<Wide>(first & result.mask()) + (subtracts ? -second : second);
    if (givesCarry)
      lane.carry = sum >> result.bits != 0;
    lane.set(to, result.ofInteger(sum));
  };
}

/// `dp4a` multiplies four bytes by four, and `dp2a` two halves by the low or the high two bytes.
Action decodeDotProduct(Decoder &in, Type type) {
  unsigned count = in.opcode == "dp4a" ? 4 : 2,
           skipped = count == 2 ? 16 * in.needOneOf({"lo", "hi"}) : 0;
  Type left{type.kind, 32 / count}, right{in.takeType().kind, 8};
  return integerAction(in, type, type, [=](Wide a, Wide b, Wide sum) {
    for (unsigned index = 0; index < count; ++index)
      sum += left.integer(a >> index * left.bits) * right.integer(b >> (skipped + 8 * index));
    return sum;
  });
}

uint32_t permuteBytes(uint64_t bytes, uint64_t selectors) {
  uint32_t result = 0;
  for (unsigned place = 0; place < 4; ++place, selectors >>= 4) {
    uint32_t byte = bytes >> 8 * (selectors & 7) & 0xFF;
    result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * place;
  }
  return result;
}

uint64_t reverseBits(uint64_t word, unsigned bits) {
  uint64_t result = 0;
  for (unsigned bit = 0; bit < bits; ++bit)
    result = result << 1 | (word >> bit & 1);
  return result;
}

Action decodeBitField(Decoder &in, Type type) {
  auto action = [&](auto function) { return integerAction(in, type, type, function); };
  auto ones = [](uint64_t count) { return (Wide{1} << std::min<uint64_t>(count & 0xFF, 64)) - 1; };
  if (in.opcode == "bfe")
    return action([=](Wide a, Wide first, uint64_t length) {
      Wide mask = ones(length), field = a >> std::min<Wide>(first & 0xFF, 64) & mask;
      return type.isSigned() && field > mask / 2 ? field | ~mask : field;
    });
  if (in.opcode == "bfi")
    return [=, to = in.slot(0), field = in.slot(1), base = in.slot(2), first = in.slot(3),
            length = in.slot(4)](Lane &lane) {
      uint64_t shift = std::min<uint64_t>(lane.get(first) & 0xFF, 64);
      Wide mask = ones(lane.get(length)) << shift;
      lane.set(to,
               type.ofInteger((lane.get(base) & ~mask) | (Wide{lane.get(field)} << shift & mask)));
    };
  if (in.opcode == "prmt")
    return action([](Wide a, Wide b, uint64_t c) { return permuteBytes(b << 32 | a, c); });
  if (in.opcode == "shf")
    return action([isLeft = in.needOneOf({"r", "l"}) == 1,
                   wraps = in.needOneOf({"clamp", "wrap"}) == 1](Wide a, Wide b, uint32_t count) {
      count = wraps ? count % 32 : std::min(count, 32U);
      return (b << 32 | a) >> (isLeft ? 32 - count : count);
    });
  if (in.opcode == "lop3")
    return action([table = in.number(4)](Wide a, Wide b, uint64_t c) {
      Wide result = 0;
      for (unsigned row = 0; row < 8; ++row)
        if ((table >> row & 1) != 0)
          result |=
              ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
      return result;
    });
  if (in.opcode == "brev")
    return action([=](Wide a, auto...) { return reverseBits(a, type.bits); });
  if (in.opcode == "popc")
    return action([](Wide a, auto...) { return std::popcount<uint64_t>(a); });
  if (in.opcode == "clz")
    return action([=](Wide a, auto...) { return type.bits - std::bit_width<uint64_t>(a); });
  if (in.opcode == "bfind")
    return action([=, fromTop = in.take("shiftamt")](Wide a, auto...) -> Wide {
      Wide width = std::bit_width<uint64_t>(a < 0 ? ~a : a);
      return width > 0 && fromTop ? type.bits - width : width - 1;
    });
  return {};
}

} // namespace

Action decodeInteger(Decoder &in) {
  Type type = in.takeType();
  if (type.isFloat())
    return {};
  for (const char *name : {"add", "addc", "sub", "subc", "mul", "mad", "madc"})
    if (in.opcode == name)
      return decodeSum(in, type);
  if (in.opcode == "dp2a" || in.opcode == "dp4a")
    return decodeDotProduct(in, type);

  auto action = [&](auto function) { return integerAction(in, type, type, function); };
  // A count is always unsigned and of 32 bits, and one that is too large moves all bits out.
  auto shift = [&](auto function) {
    return action(
        [=](Wide a, Wide, uint32_t count) { return function(a, std::min(count, type.bits)); });
  };
  if (in.opcode == "shl")
    return shift([](Wide a, unsigned count) { return a << count; });
  if (in.opcode == "shr")
    return shift([](Wide a, unsigned count) { return a >> count; });
  if (in.opcode == "and")
    return action([](Wide a, Wide b, auto) { return a & b; });
  if (in.opcode == "or")
    return action([](Wide a, Wide b, auto) { return a | b; });
  if (in.opcode == "xor")
    return action([](Wide a, Wide b, auto) { return a ^ b; });
  if (in.opcode == "not")
    return action([](Wide a, auto...) { return ~a; });
  if (in.opcode == "neg")
    return action([](Wide a, auto...) { return -a; });
  if (in.opcode == "abs")
    return action([](Wide a, auto...) { return a < 0 ? -a : a; });
  if (in.opcode == "min")
    return action([](Wide a, Wide b, auto) { return std::min(a, b); });
  if (in.opcode == "max")
    return action([](Wide a, Wide b, auto) { return std::max(a, b); });
  if (in.opcode == "div")
    return action([](Wide a, Wide b, auto) { return b == 0 ? -1 : a / b; });
  if (in.opcode == "rem")
    return action([](Wide a, Wide b, auto) { return b == 0 ? -1 : a % b; });
  return decodeBitField(in, type);
}

} // namespace simulator::ptx
