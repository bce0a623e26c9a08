#include "tests/cuda-simulator/ptx/Decoder.h"

#include <sstream>

namespace simulator::ptx {

static std::optional<Type> typeNamed(const std::string &name) {
  using enum Type::Kind;
  static const std::map<std::string, Type> kTypes = [] {
    std::map<std::string, Type> types{{"pred", {Unsigned, 1}},    {"f16", {Float, 16}},
                                      {"f16x2", {Float, 16, 2}},  {"f32", {Float, 32}},
                                      {"f64", {Float, 64}},       {"bf16", {BFloat, 16}},
                                      {"bf16x2", {BFloat, 16, 2}}};
    for (unsigned bits : {8, 16, 32, 64})
      for (auto [letter, kind] : {std::pair{"b", Unsigned}, {"u", Unsigned}, {"s", Signed}})
        types[letter + std::to_string(bits)] = {kind, bits};
    return types;
  }();
  auto found = kTypes.find(name);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

Decoder::Decoder(Linker &linker, const Statement &statement)
    : linker(linker), statement(statement) {
  std::istringstream words(statement.opcode);
  std::getline(words, opcode, '.');
  for (std::string word; std::getline(words, word, '.');)
    modifiers.push_back(word);
}

Instruction Decoder::decode() try {
  Instruction instruction{.source = &statement};
  if (statement.guard) {
    instruction.guard = linker.slotOf(statement.guard->name);
    instruction.isGuardNegated = statement.guard->isNegated;
  }
  for (auto family : {decodeControl, decodeMemory, decodeConversion, decodeWarpWide, decodeBarrier,
                      decodeCopy, decodeWgmma, decodeFloat, decodeInteger})
    if (!instruction.action)
      instruction.action = family(*this);
  if (!instruction.action || !modifiers.empty())
    refuse();
  return instruction;
} catch (const Fault &fault) {
  throw Fault(statement.opcode + " on line " + std::to_string(statement.line) + ": " +
              fault.what());
}

void Decoder::refuse() { throw Fault("the interpreter does not know this instruction"); }

void Decoder::requireHopper() const {
  if (linker.module.target != "sm_90a")
    throw Fault("this needs .target sm_90a");
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

std::optional<size_t> Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (size_t index = 0; index < choices.size(); ++index)
    if (take(choices.begin()[index]))
      return index;
  return std::nullopt;
}

size_t Decoder::needOneOf(std::initializer_list<std::string_view> choices) {
  if (std::optional<size_t> taken = takeOneOf(choices))
    return *taken;
  refuse();
}

void Decoder::need(std::initializer_list<std::string_view> all) {
  for (std::string_view modifier : all)
    needOneOf({modifier});
}

void Decoder::allow(std::initializer_list<std::string_view> any) {
  for (std::string_view modifier : any)
    take(modifier);
}

std::optional<std::string> Decoder::takePrefixed(std::string_view prefix) {
  auto found = std::ranges::find_if(
      modifiers, [&](const std::string &each) { return each.starts_with(prefix); });
  if (found == modifiers.end())
    return std::nullopt;
  std::string rest = found->substr(prefix.size());
  modifiers.erase(found);
  return rest;
}

Type Decoder::peekType() {
  for (const std::string &modifier : modifiers)
    if (std::optional<Type> type = typeNamed(modifier))
      return *type;
  refuse();
}

Type Decoder::takeType() {
  Type type = peekType();
  modifiers.erase(std::ranges::find_if(
      modifiers, [](const std::string &modifier) { return typeNamed(modifier).has_value(); }));
  return type;
}

const Operand &Decoder::operand(size_t index) const {
  if (index >= operandCount())
    refuse();
  return statement.operands[index];
}

Slot Decoder::slot(const Operand &operand) {
  if (operand.kind == Operand::Kind::Number)
    return linker.literal(operand.number);
  if (operand.kind == Operand::Kind::List && operand.parts.size() == 1)
    return slot(operand.parts.front());
  if (operand.kind != Operand::Kind::Name || operand.isNegated || operand.number != 0)
    refuse();
  return linker.slotOf(operand.name);
}

std::vector<Slot> Decoder::slots(const Operand &operand) {
  if (operand.kind != Operand::Kind::List)
    return {slot(operand)};
  std::vector<Slot> all;
  for (const Operand &part : operand.parts)
    all.push_back(slot(part));
  return all;
}

uint64_t Decoder::number(size_t index) const {
  if (operand(index).kind != Operand::Kind::Number)
    refuse();
  return operand(index).number;
}

AddressOperand Decoder::address(size_t index, bool isShared) {
  if (operand(index).kind != Operand::Kind::Address || operand(index).parts.empty())
    refuse();
  const Operand &place = operand(index).parts.front();
  return {place.name.empty() ? linker.literal(0) : linker.slotOf(place.name), place.number,
          isShared};
}

/// The last lane to arrive does the work, and all then go on.
static void release(std::span<Lane> lanes, const Lane &last, uint32_t members = ~0U) {
  for (Lane &lane : lanes) {
    if ((members >> lane.inWarp() & 1) == 0)
      continue;
    if (lane.next != last.next)
      throw Fault("threads that must take this instruction together are at different ones");
    lane.state = Lane::State::Ready;
  }
}

Action acrossWarp(std::function<void(std::span<Lane>, uint32_t)> work, std::optional<Slot> mask) {
  return [work = std::move(work), mask](Lane &lane) {
    Warp &warp = *lane.warp;
    uint32_t members = mask ? lane.get(*mask) & ~warp.exited : ~0U;
    lane.state = Lane::State::Meeting;
    warp.arrived |= 1U << lane.inWarp();
    if ((warp.arrived & members) != members)
      return;
    warp.arrived &= ~members;
    release(lane.block->warpOf(lane), lane, members);
    work(lane.block->warpOf(lane), members);
  };
}

Action acrossWarpgroup(std::function<void(std::span<Lane>)> work) {
  return [work = std::move(work)](Lane &lane) {
    lane.state = Lane::State::Meeting;
    ++lane.block->events;
    if (++lane.warpgroup->arrived < kWarpgroupLanes)
      return;
    lane.warpgroup->arrived = 0;
    std::span<Lane> lanes =
        std::span(lane.block->lanes)
            .subspan(lane.index - lane.index % kWarpgroupLanes, kWarpgroupLanes);
    release(lanes, lane);
    work(lanes);
  };
}

} // namespace simulator::ptx
