// The text of a PTX module as a tree. Names are not resolved here, and instructions have no
// meaning.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace simulator::ptx {

/// PTX that the interpreter does not know, or something that a kernel must not do.
struct Fault : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Operand {
  /// A list is `{a, b}`, `(a, b)` or `a|b`. An address is `[a + 4]` or `[map, {x, y}]`.
  enum class Kind : uint8_t { Name, Number, List, Address } kind = Kind::Name;
  std::string name;
  /// The bits of a literal, or what is added to a name.
  uint64_t number = 0;
  bool isNegated = false;
  std::vector<Operand> parts;
};

struct Statement {
  int line;
  size_t scope;
  std::optional<Operand> guard;
  /// With its modifiers: "ld.global.f32".
  std::string opcode;
  std::vector<Operand> operands;
};

struct Variable {
  /// "reg", "shared", "local", "param", "const" or "global".
  std::string space, name;
  /// An array of no given size, which is the dynamic shared memory, has no bytes.
  size_t bytes = 0, alignment = 1;
  /// `%r<9>` declares nine registers.
  size_t numbered = 0;
  std::vector<std::byte> contents;
};

/// The declarations between one pair of braces. The first scope of a function is its own parent.
struct Scope {
  size_t parent = 0;
  std::vector<Variable> variables;
  /// The statement that each label precedes.
  std::map<std::string, size_t> labels;
};

struct Function {
  std::vector<Variable> parameters, results;
  std::vector<Scope> scopes;
  std::vector<Statement> body;
  /// From the directives `.maxntid` or `.reqntid`, `.minnctapersm` and `.maxnreg`, or else 0.
  unsigned mostThreads = 0, leastBlocks = 0, mostRegisters = 0;
};

struct Module {
  /// Throws a Fault.
  static Module parse(std::string_view text);

  /// "sm_90a".
  std::string target;
  std::vector<Variable> variables;
  std::map<std::string, Function> functions;
};

} // namespace simulator::ptx
