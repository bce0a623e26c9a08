// Builds functions with the control flow and the memory of C.
#pragma once

#include "codegen/cpu/CpuSubtarget.h"
#include "codegen/cpu/emit/Expr.h"

namespace mw::cpu {

/// The address of scalars of one type, which need only be aligned to that type.
struct Pointer {
  Expr address;
  Type element;

  /// With a vector of offsets this gives a vector of addresses, which gathers and scatters.
  Pointer operator+(Expr offset) const;
  Pointer as(Type other) const { return {address, other}; }

  /// Lanes that `mask`, if given, turns off touch no memory, and load as zero.
  Expr load(int lanes = 1, Expr mask = {}) const;
  /// LLVM moves other loads up to their neighbours, even where that takes a register too many.
  Expr loadInOrder(int lanes) const;
  void store(Expr value, Expr mask = {}) const;

  /// Starts to bring this line into the cache. The address need not be valid.
  void prefetch() const;
};

/// A value that loops and branches may change. It ends up in a register.
class Variable {
public:
  Variable(Pointer slot, int lanes) : slot(slot), lanes(lanes) {}

  Expr get() const { return slot.load(lanes); }
  void set(Expr value) const;

private:
  Pointer slot;
  int lanes;
};

/// Appends to a module of `arith`, `math` and `llvm` ops.
class Builder {
public:
  Builder(ModuleOp module, const CpuSubtarget &subtarget);

  const CpuSubtarget &subtarget;
  const Type i1, i8, i16, i32, i64, i128, f16, f32, f64, pointer;

  //===-- Functions ---------------------------------------------------------------------------===//

  /// Gets the arguments, and gives the result or an empty expression.
  using FunctionBody = function_ref<Expr(ArrayRef<Expr>)>;

  /// Defines a symbol of the library, which returns an i64.
  void exportFunction(StringRef name, ArrayRef<Type> parameters, FunctionBody body);

  /// Calls a private function, which the first call with this name defines. All kernels share it,
  /// so it is compiled once: the name must say all that the body depends on.
  void callShared(StringRef name, ArrayRef<Expr> arguments,
                  function_ref<void(ArrayRef<Expr>)> body);

  /// Calls a function of the C library that returns the type of its first argument.
  Expr callLibrary(StringRef name, ArrayRef<Expr> arguments);
  Expr intrinsic(StringRef name, Type result, ArrayRef<Expr> arguments);

  //===-- Control flow ------------------------------------------------------------------------===//

  void loop(Expr begin, Expr end, int64_t step, function_ref<void(Expr)> body);
  void loop(Expr count, function_ref<void(Expr)> body) { loop(0, count, 1, body); }
  void when(Expr condition, function_ref<void()> then, function_ref<void()> otherwise = nullptr);

  //===-- Values ------------------------------------------------------------------------------===//

  template <typename Op, typename... Arguments>
  Expr create(Arguments &&...arguments) {
    return {*this, Op::create(ops, location, std::forward<Arguments>(arguments)...)->getResult(0)};
  }
  /// An op of the same kind as `model`, without its flags, on other operands.
  Expr createLike(Operation *model, ArrayRef<Expr> operands, Type result);

  /// A literal as a constant of `type`, or a value of its element type broadcast to it.
  Expr as(Type type, Expr x);
  /// A literal as an i64 or an f64, and any other value as it is.
  Expr typed(Expr x);
  /// 0, 1, 2 and so on, times `step`.
  Expr iota(Type element, int lanes, int64_t step = 1);
  /// One pick gives a scalar.
  Expr pickLanes(Expr a, Expr b, ArrayRef<int32_t> picks);
  /// Some fixed value where LLVM would leave `x` undefined.
  Expr freeze(Expr x);

  Variable variable(Type type, Expr initial);
  /// Room on the stack for the whole of the current function, aligned to any vector.
  Pointer stack(Type element, int64_t count);

private:
  friend struct Pointer;

  void define(StringRef name, ArrayRef<Type> parameters, bool exported, FunctionBody body);
  Block *newBlock();

  ModuleOp module;
  OpBuilder ops;
  Location location;
};

} // namespace mw::cpu
