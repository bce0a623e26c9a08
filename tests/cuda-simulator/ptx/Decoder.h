// Turns one statement into an action. Whoever decodes an opcode takes the modifiers that it
// honours, and any that are left make the instruction unknown.
#pragma once

#include "tests/cuda-simulator/ptx/Block.h"
#include "tests/cuda-simulator/ptx/Linker.h"
#include "tests/cuda-simulator/ptx/Types.h"

namespace simulator::ptx {

/// `[base + offset]`.
struct AddressOperand {
  Slot base;
  uint64_t offset;
  bool isShared;

  uint64_t generic(const Lane &lane) const {
    return isShared ? kSharedWindow + shared(lane) : lane.get(base) + offset;
  }
  uint32_t shared(const Lane &lane) const { return lane.get(base) + offset; }
};

class Decoder {
public:
  Decoder(Linker &linker, const Statement &statement);
  Instruction decode();

  bool take(std::string_view modifier);
  /// Gives which of these it took.
  std::optional<size_t> takeOneOf(std::initializer_list<std::string_view> choices);
  size_t needOneOf(std::initializer_list<std::string_view> choices);
  void need(std::initializer_list<std::string_view> all);
  /// Takes modifiers that change nothing here, such as hints for the caches.
  void allow(std::initializer_list<std::string_view> any);
  /// Takes the first modifier that has this prefix, and gives the rest of it.
  std::optional<std::string> takePrefixed(std::string_view prefix);
  bool takeShared() { return takeOneOf({"shared", "shared::cta", "shared::cluster"}).has_value(); }
  /// The first type that is left, which `peekType` does not take.
  Type takeType();
  Type peekType();
  void requireHopper() const;

  size_t operandCount() const { return statement.operands.size(); }
  const Operand &operand(size_t index) const;
  Slot slot(const Operand &operand);
  Slot slot(size_t index) { return slot(operand(index)); }
  /// Of a list, or of one operand.
  std::vector<Slot> slots(const Operand &operand);
  std::vector<Slot> slots(size_t index) { return slots(operand(index)); }
  uint64_t number(size_t index) const;
  AddressOperand address(size_t index, bool isShared);

  [[noreturn]] static void refuse();

  Linker &linker;
  /// Without its modifiers.
  std::string opcode;

private:
  const Statement &statement;
  std::vector<std::string> modifiers;
};

/// An action that waits for the lanes of a mask, by default the whole warp, and is then done once.
/// `work` gets all lanes of the warp, and the mask of those that came.
Action acrossWarp(std::function<void(std::span<Lane>, uint32_t)> work,
                  std::optional<Slot> mask = std::nullopt);
Action acrossWarpgroup(std::function<void(std::span<Lane>)> work);

// Each of these gives an empty action for an opcode of another family.

Action decodeBarrier(Decoder &in);
Action decodeControl(Decoder &in);
Action decodeConversion(Decoder &in);
Action decodeCopy(Decoder &in);
Action decodeFloat(Decoder &in);
Action decodeInteger(Decoder &in);
Action decodeMemory(Decoder &in);
Action decodeWarpWide(Decoder &in);
Action decodeWgmma(Decoder &in);

} // namespace simulator::ptx
