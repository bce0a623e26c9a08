// Loads, stores, atomics and addresses. One thread runs at a time, so their scopes change nothing.

#include "tests/cuda-simulator/ptx/Decoder.h"

#include <cstring>

namespace simulator::ptx {

static AddressOperand accessedAddress(Decoder &in, size_t operand) {
  in.allow({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "cta", "gpu", "sys"});
  in.allow({"global", "local", "param", "const", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  in.takePrefixed("L1::");
  in.takePrefixed("L2::");
  return in.address(operand, in.takeShared());
}

static Action decodeLoad(Decoder &in) {
  in.allow({"v2", "v4"});
  return [type = in.takeType(), from = accessedAddress(in, 1), to = in.slots(0)](Lane &lane) {
    const std::byte *bytes = lane.read(from.generic(lane), to.size() * type.bytes());
    for (Slot slot : to) {
      uint64_t word = 0;
      std::memcpy(&word, bytes, type.bytes());
      lane.set(slot, type.isSigned() ? type.ofInteger(word) : word);
      bytes += type.bytes();
    }
  };
}

static Action decodeStore(Decoder &in) {
  in.allow({"v2", "v4"});
  size_t width = in.takeType().bytes();
  return [width, to = accessedAddress(in, 0), from = in.slots(1)](Lane &lane) {
    std::array<std::byte, 32> bytes{};
    for (size_t index = 0; index < from.size(); ++index) {
      uint64_t word = lane.get(from[index]);
      std::memcpy(&bytes.at(index * width), &word, width);
    }
    lane.write(to.generic(lane), std::span(bytes).first(from.size() * width));
  };
}

/// Atomics on floats are not known, so no kernel that passes here has one.
static Action decodeAtomic(Decoder &in) {
  using Combine = Wide (*)(Wide, Wide);
  Combine combine =
      std::array<Combine, 7>{[](Wide a, Wide b) { return a + b; },
                             [](Wide a, Wide b) { return a & b; },
                             [](Wide a, Wide b) { return a | b; },
                             [](Wide a, Wide b) { return a ^ b; },
                             [](Wide a, Wide b) { return std::min(a, b); },
                             [](Wide a, Wide b) { return std::max(a, b); },
                             [](Wide, Wide b) {
                               return b;
                             }}[in.needOneOf({"add", "and", "or", "xor", "min", "max", "exch"})];
  Type type = in.takeType();
  if (type.isFloat())
    Decoder::refuse();
  size_t first = in.opcode == "atom" ? 1 : 0;
  Slot to = first == 1 ? in.slot(0) : in.linker.slotOf("_");
  return [=, place = accessedAddress(in, first), term = in.slot(first + 1)](Lane &lane) {
    std::byte *bytes = lane.update(place.generic(lane), type.bytes());
    uint64_t before = 0;
    std::memcpy(&before, bytes, type.bytes());
    uint64_t after = type.ofInteger(combine(type.integer(before), type.integer(lane.get(term))));
    std::memcpy(bytes, &after, type.bytes());
    lane.set(to, before);
  };
}

static Action decodeAddressConversion(Decoder &in) {
  in.takeType();
  // An address within a window may have been cut to 32 bits. Only shared ones stay so.
  uint64_t window = in.takeShared()                    ? kSharedWindow
                    : in.takeOneOf({"param", "const"}) ? kConstantWindow
                    : in.take("local")                 ? kLocalWindow
                                                       : 0;
  in.allow({"global"});
  bool toOffset = in.take("to") && window == kSharedWindow;
  return [=, to = in.slot(0), from = in.slot(1)](Lane &lane) {
    uint64_t address = lane.get(from);
    if (toOffset && address - window >= kWindowBytes)
      throw Fault("an address is not of shared memory");
    lane.set(to, window == 0 ? address : (toOffset ? 0 : window) + address % kWindowBytes);
  };
}

Action decodeMemory(Decoder &in) {
  if (in.opcode == "ld")
    return decodeLoad(in);
  if (in.opcode == "st")
    return decodeStore(in);
  if (in.opcode == "atom" || in.opcode == "red")
    return decodeAtomic(in);
  if (in.opcode == "cvta")
    return decodeAddressConversion(in);
  if (in.opcode == "mapa") {
    // A block is the only one in its cluster.
    in.takeShared();
    in.takeType();
    return [to = in.slot(0), from = in.slot(1), rank = in.slot(2)](Lane &lane) {
      if (static_cast<uint32_t>(lane.get(rank)) != 0)
        throw Fault("the cluster has no such block");
      lane.set(to, lane.get(from));
    };
  }
  if (in.opcode == "prefetch") {
    in.allow({"global", "param", "const", "tensormap", "L2"});
    return [](Lane &) {};
  }
  return {};
}

} // namespace simulator::ptx
