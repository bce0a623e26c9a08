#include "tests/cuda-simulator/ptx/Syntax.h"

#include <algorithm>
#include <cctype>

namespace simulator::ptx {
namespace {

/// A token is a word, which may hold dots and `::`, a string, or one other character.
class Tokens {
public:
  explicit Tokens(std::string_view text) : rest(text) { advance(); }

  std::string_view peek() const { return current; }
  std::string take() {
    if (current.empty())
      refuse("the text ends early");
    std::string taken(current);
    advance();
    return taken;
  }
  bool accept(std::string_view token) {
    bool matches = current == token;
    if (matches)
      advance();
    return matches;
  }
  void expect(std::string_view token) {
    if (!accept(token))
      refuse("expected '" + std::string(token) + "' before '" + std::string(current) + "'");
  }
  void skipPast(std::string_view token) {
    while (take() != token) {
    }
  }
  void skipLine() {
    for (int first = line; line == first && !current.empty();)
      advance();
  }
  [[noreturn]] void refuse(const std::string &why) const {
    throw Fault("line " + std::to_string(line) + ": " + why);
  }

  int line = 1;

private:
  size_t lengthThrough(std::string_view end, size_t from) const {
    return std::min(rest.find(end, from), rest.size() - end.size()) + end.size();
  }
  size_t blankLength() const {
    if (rest.starts_with("//"))
      return lengthThrough("\n", 2);
    if (rest.starts_with("/*"))
      return lengthThrough("*/", 2);
    return !rest.empty() && std::isspace(rest.front()) != 0 ? 1 : 0;
  }
  size_t tokenLength() const {
    if (rest.starts_with('"'))
      return lengthThrough("\"", 1);
    size_t length = 0;
    while (length < rest.size()) {
      if (rest.substr(length).starts_with("::"))
        length += 2;
      else if (std::isalnum(rest[length]) != 0 ||
               std::string_view("_$%.").find(rest[length]) != std::string_view::npos)
        ++length;
      else
        break;
    }
    return std::max<size_t>(length, rest.empty() ? 0 : 1);
  }
  void advance() {
    while (size_t length = blankLength()) {
      line += static_cast<int>(std::ranges::count(rest.substr(0, length), '\n'));
      rest.remove_prefix(length);
    }
    current = rest.substr(0, tokenLength());
    rest.remove_prefix(current.size());
  }

  std::string_view rest, current;
};

class Parser {
public:
  explicit Parser(std::string_view text) : in(text) {}

  Module module() {
    Module module;
    while (!in.peek().empty()) {
      if (in.accept(".target")) {
        module.target = in.take();
        while (in.accept(","))
          in.take();
      } else if (isOneOf({".version", ".address_size", ".file"})) {
        in.skipLine();
      } else if (in.accept(".section")) {
        in.skipPast("}");
      } else if (isOneOf({".visible", ".extern", ".weak"})) {
        in.take();
      } else if (in.accept(".entry") || in.accept(".func")) {
        function(module);
      } else {
        declarations(module.variables);
      }
    }
    return module;
  }

private:
  bool isOneOf(std::initializer_list<std::string_view> tokens) const {
    return std::ranges::find(tokens, in.peek()) != tokens.end();
  }
  bool isAtSpace() const {
    return isOneOf({".reg", ".shared", ".local", ".param", ".const", ".global"});
  }

  /// A float is written as its bits: 0f3F800000.
  uint64_t number() {
    if (in.accept("-"))
      return -number();
    std::string word = in.take();
    bool isFloat = word.size() > 2 && word[0] == '0' && word.find_first_of("fFdD") == 1;
    char *end = nullptr;
    uint64_t value = std::strtoull(word.c_str() + (isFloat ? 2 : 0), &end, isFloat ? 16 : 0);
    if (*end != '\0' && std::string_view(end) != "U")
      in.refuse("'" + word + "' is not a number that the interpreter knows");
    return value;
  }

  /// All that comes before the name. The size is that of one element.
  Variable typedVariable() {
    if (!isAtSpace())
      in.refuse("'" + in.take() + "' is not a directive that the interpreter knows");
    Variable variable{.space = in.take().substr(1)};
    for (bool isPointee = false; in.peek().starts_with('.');) {
      std::string word = in.take();
      isPointee |= word == ".ptr";
      if (size_t alignment = word == ".align" ? number() : 0; !isPointee && alignment != 0)
        variable.alignment = alignment;
      else if (size_t digit = word.find_first_of("123456789"); digit != std::string::npos)
        variable.bytes = std::stoul(word.substr(digit)) / 8;
    }
    variable.alignment = std::max(variable.alignment, variable.bytes);
    return variable;
  }

  Variable named(Variable variable) {
    size_t elementBytes = variable.bytes;
    variable.name = in.take();
    if (in.accept("<")) {
      variable.numbered = number();
      in.expect(">");
    }
    for (; in.accept("["); in.expect("]"))
      variable.bytes *= in.peek() == "]" ? 0 : number();
    if (in.accept("=")) {
      bool isList = in.accept("{");
      do {
        uint64_t value = number();
        for (size_t byte = 0; byte < elementBytes; ++byte)
          variable.contents.push_back(static_cast<std::byte>(value >> 8 * byte));
      } while (isList && in.accept(","));
      if (isList)
        in.expect("}");
    }
    return variable;
  }

  void declarations(std::vector<Variable> &into) {
    Variable typed = typedVariable();
    do
      into.push_back(named(typed));
    while (in.accept(","));
    in.expect(";");
  }

  std::vector<Variable> parameterList() {
    std::vector<Variable> list;
    if (in.accept("("))
      for (; !in.accept(")"); in.accept(","))
        list.push_back(named(typedVariable()));
    return list;
  }

  void function(Module &module) {
    Function function{.results = parameterList()};
    std::string name = in.take();
    function.parameters = parameterList();
    while (in.peek().starts_with('.')) {
      std::string directive = in.take();
      if (directive == ".noreturn")
        continue;
      uint64_t product = number();
      while (in.accept(","))
        product *= number();
      if (directive == ".maxntid" || directive == ".reqntid")
        function.mostThreads = product;
      else if (directive == ".minnctapersm")
        function.leastBlocks = product;
      else if (directive == ".maxnreg")
        function.mostRegisters = product;
      else
        in.refuse("'" + directive + "' is not a directive that the interpreter knows");
    }
    if (in.accept(";"))
      return;
    in.expect("{");
    braces(function, 0);
    module.functions[name] = std::move(function);
  }

  void braces(Function &function, size_t parent) {
    size_t scope = function.scopes.size();
    function.scopes.push_back({.parent = parent});
    while (!in.accept("}")) {
      if (in.accept("{"))
        braces(function, scope);
      else if (isOneOf({".loc"}))
        in.skipLine();
      else if (in.accept(".pragma"))
        in.skipPast(";");
      else if (in.peek().starts_with('.'))
        declarations(function.scopes[scope].variables);
      else
        statement(function, scope);
    }
  }

  void statement(Function &function, size_t scope) {
    Statement statement{.line = in.line, .scope = scope};
    if (in.accept("@"))
      statement.guard = operand();
    statement.opcode = in.take();
    if (in.accept(":")) {
      function.scopes[scope].labels[statement.opcode] = function.body.size();
      return;
    }
    statement.operands = operandsUntil(";");
    function.body.push_back(std::move(statement));
  }

  std::vector<Operand> operandsUntil(std::string_view end) {
    std::vector<Operand> operands;
    for (; !in.accept(end); in.accept(","))
      operands.push_back(operand());
    return operands;
  }

  Operand operand() {
    if (in.accept("["))
      return {.kind = Operand::Kind::Address, .parts = operandsUntil("]")};
    if (isOneOf({"{", "("}))
      return {.kind = Operand::Kind::List, .parts = operandsUntil(in.take() == "{" ? "}" : ")")};
    if (in.peek().find_first_of("-0123456789") == 0)
      return {.kind = Operand::Kind::Number, .number = number()};
    Operand name{.isNegated = in.accept("!")};
    name.name = in.take();
    if (in.accept("+"))
      name.number = number();
    return in.accept("|") ? Operand{.kind = Operand::Kind::List, .parts = {name, operand()}} : name;
  }

  Tokens in;
};

} // namespace

Module Module::parse(std::string_view text) { return Parser(text).module(); }

} // namespace simulator::ptx
