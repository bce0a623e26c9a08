// Branches and calls, and the instructions that move registers.

#include "tests/cuda-simulator/ptx/Decoder.h"

namespace simulator::ptx {

static void copyLocals(Lane &lane, const std::vector<Linker::LocalBytes> &from,
                       const std::vector<Linker::LocalBytes> &to) {
  for (size_t index = 0; index < from.size(); ++index)
    std::copy_n(&lane.local[from[index].offset], to.at(index).count, &lane.local[to[index].offset]);
}

/// `call (results), function, (arguments)`, in which either list may be left out.
static Action decodeCall(Decoder &in) {
  size_t named = in.operand(0).kind == Operand::Kind::List ? 1 : 0;
  std::string name = in.operand(named).name;
  Linker::Callee callee = in.linker.callee(name);
  if (callee.firstInstruction == 0)
    return [name](Lane &) { throw Fault("the kernel calls " + name); };
  auto listAt = [&](size_t index) {
    std::vector<Linker::LocalBytes> list;
    if (index != named && index < in.operandCount())
      for (const Operand &part : in.operand(index).parts)
        list.push_back(in.linker.argument(part.name));
    return list;
  };
  return [callee, results = listAt(0), arguments = listAt(named + 1)](Lane &lane) {
    copyLocals(lane, arguments, callee.parameters);
    lane.returns.emplace_back([&, after = lane.next](Lane &returning) {
      copyLocals(returning, callee.results, results);
      returning.next = after;
    });
    lane.next = callee.firstInstruction;
  };
}

static void returnFromCall(Lane &lane) {
  if (lane.returns.empty())
    return lane.block->exit(lane);
  lane.returns.back()(lane);
  lane.returns.pop_back();
}

/// A plain move keeps what is known of a value. Compilers copy accumulators from one wgmma's
/// registers to the next one's, and the assembler removes those copies.
static Action decodeMove(Decoder &in) {
  Type type = in.takeType();
  std::vector<Slot> to = in.slots(0), from = in.slots(1);
  if (to.size() == 1 && from.size() == 1)
    return [to = to[0], from = from[0]](Lane &lane) { lane.registers[to] = lane.registers[from]; };
  Type part{Type::Kind::Unsigned,
            8 * type.bytes() / static_cast<unsigned>(std::max(to.size(), from.size()))};
  return [=](Lane &lane) {
    Register whole = lane.registers[from[0]];
    whole.bits = from.size() == 1 ? whole.bits : whole.bits & part.mask();
    for (size_t index = 1; index < from.size(); ++index) {
      const Register &next = lane.registers[from[index]];
      whole = {whole.bits | (next.bits & part.mask()) << index * part.bits,
               std::max(whole.wgmmaGroup, next.wgmmaGroup),
               std::max(whole.writtenAt, next.writtenAt)};
    }
    for (size_t index = 0; index < to.size(); ++index)
      lane.registers[to[index]] = {whole.bits >> index * part.bits, whole.wgmmaGroup,
                                   whole.writtenAt};
  };
}

Action decodeControl(Decoder &in) {
  if (in.opcode == "mov")
    return decodeMove(in);
  if (in.opcode == "selp") {
    in.takeType();
    return [to = in.slot(0), yes = in.slot(1), no = in.slot(2), test = in.slot(3)](Lane &lane) {
      lane.set(to, lane.get(lane.test(test) ? yes : no));
    };
  }
  if (in.opcode == "exit")
    return [](Lane &lane) { lane.block->exit(lane); };
  if (in.opcode == "trap" || in.opcode == "brkpt")
    return [](Lane &) { throw Fault("the kernel traps"); };
  if (in.opcode == "nanosleep") {
    in.takeType();
    return [](Lane &lane) { lane.state = Lane::State::Polling; };
  }
  if (in.opcode != "bra" && in.opcode != "call" && in.opcode != "ret")
    return {};
  in.allow({"uni"});
  if (in.opcode == "bra")
    return [target = in.linker.labelled(in.operand(0).name)](Lane &lane) { lane.next = target; };
  return in.opcode == "call" ? decodeCall(in) : returnFromCall;
}

} // namespace simulator::ptx
