#include "tests/cuda-simulator/ptx/Linker.h"

#include "tests/cuda-simulator/ptx/Decoder.h"

#include <cstring>

namespace simulator::ptx {

/// Gives where the variable starts, and moves `end` past it.
static size_t append(const Variable &variable, size_t &end) {
  size_t start = (end + variable.alignment - 1) / variable.alignment * variable.alignment;
  end = start + variable.bytes;
  return start;
}

Linker::Linker(const Module &module, const std::string &kernel)
    : module(module), program{.name = kernel, .entry = &module.functions.at(kernel)},
      functions{program.entry}, sharedEnd(kFirstSharedAddress), dynamicShared(addRegister(0)) {}

Program Linker::finish() && {
  function = program.entry;
  for (const Variable &parameter : function->parameters)
    program.parameterOffsets.push_back(addressOf(parameter) - kConstantWindow);
  // Decoding a call adds its callee to the list.
  for (size_t decoded = 0; decoded < functions.size();) {
    function = functions[decoded++];
    firstInstruction = program.code.size();
    for (const Statement &statement : function->body) {
      scope = statement.scope;
      program.code.push_back(Decoder(*this, statement).decode());
    }
    static const Statement kReturn{.opcode = "ret"};
    program.code.push_back(Decoder(*this, kReturn).decode());
  }
  Variable dynamic{.alignment = 16};
  for (const Variable &variable : module.variables)
    if (variable.space == "shared" && variable.bytes == 0)
      dynamic.alignment = std::max(dynamic.alignment, variable.alignment);
  program.registers[dynamicShared] = program.dynamicSharedAddress = append(dynamic, sharedEnd);
  return std::move(program);
}

Slot Linker::addRegister(uint64_t bits) {
  program.registers.push_back(bits);
  return program.registers.size() - 1;
}

Slot Linker::literal(uint64_t bits) {
  if (!literals.contains(bits))
    literals[bits] = addRegister(bits);
  return literals[bits];
}

const Variable *Linker::find(const std::string &name) const {
  std::string_view stem = std::string_view(name).substr(0, name.find_last_not_of("0123456789") + 1);
  auto among = [&](const std::vector<Variable> &variables) -> const Variable * {
    for (const Variable &variable : variables)
      if (variable.name == (variable.numbered != 0 ? stem : name))
        return &variable;
    return nullptr;
  };
  for (size_t within = scope;; within = function->scopes[within].parent) {
    if (const Variable *found = among(function->scopes[within].variables))
      return found;
    if (within == 0)
      break;
  }
  for (const auto *variables : {&function->parameters, &function->results, &module.variables})
    if (const Variable *found = among(*variables))
      return found;
  return nullptr;
}

uint64_t Linker::addressOf(const Variable &variable) {
  auto [place, isNew] = addresses.try_emplace(&variable);
  if (!isNew)
    return place->second;
  if (variable.space == "shared")
    return place->second = append(variable, sharedEnd);
  // The kernel's parameters are placed before any code is decoded.
  bool isOfKernel = program.parameterOffsets.size() < program.entry->parameters.size();
  if (variable.space == "local" || (variable.space == "param" && !isOfKernel))
    return place->second = kLocalWindow + append(variable, program.localBytes);
  size_t end = program.constants.size(), start = append(variable, end);
  program.constants.resize(end);
  std::ranges::copy(variable.contents, program.constants.data() + start);
  return place->second = kConstantWindow + start;
}

Slot Linker::slotOf(const std::string &name) {
  const Variable *variable = find(name);
  if (variable && variable->space != "reg")
    return variable->bytes == 0 ? dynamicShared : literal(addressOf(*variable));
  if (!variable && name != "_" && !isSpecialRegister(name))
    throw Fault("'" + name + "' is not declared");
  auto [place, isNew] = slots.try_emplace({variable, name});
  if (isNew)
    place->second = addRegister(~uint64_t{0});
  if (!variable && name != "_")
    program.specialRegisters[name] = place->second;
  return place->second;
}

size_t Linker::labelled(const std::string &label) const {
  for (size_t within = scope;; within = function->scopes[within].parent) {
    if (const auto &labels = function->scopes[within].labels; labels.contains(label))
      return firstInstruction + labels.at(label);
    if (within == 0)
      throw Fault("there is no label '" + label + "'");
  }
}

Linker::LocalBytes Linker::localBytesOf(const Variable &variable) {
  return {addressOf(variable) - kLocalWindow, variable.bytes};
}

Linker::LocalBytes Linker::argument(const std::string &name) {
  const Variable *variable = find(name);
  if (!variable || variable->space != "param")
    throw Fault("'" + name + "' is not a parameter");
  return localBytesOf(*variable);
}

size_t Linker::firstInstructionOf(const Function &called) {
  size_t first = 0;
  for (const Function *each : functions) {
    if (each == &called)
      return first;
    first += each->body.size() + 1;
  }
  functions.push_back(&called);
  return first;
}

Linker::Callee Linker::callee(const std::string &name) {
  if (!module.functions.contains(name))
    return {.firstInstruction = 0};
  const Function &called = module.functions.at(name);
  Callee callee{.firstInstruction = firstInstructionOf(called)};
  for (const Variable &parameter : called.parameters)
    callee.parameters.push_back(localBytesOf(parameter));
  for (const Variable &result : called.results)
    callee.results.push_back(localBytesOf(result));
  return callee;
}

Program Program::link(const Module &module, const std::string &kernel) {
  return Linker(module, kernel).finish();
}

Launch Program::prepare(Extents grid, Extents block, size_t sharedMemoryBytes,
                        void **arguments) const {
  Launch launch{grid, block, sharedMemoryBytes, constants};
  for (size_t index = 0; index < parameterOffsets.size(); ++index)
    std::memcpy(&launch.constants[parameterOffsets[index]], arguments[index],
                entry->parameters[index].bytes);
  return launch;
}

} // namespace simulator::ptx
