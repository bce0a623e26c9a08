// Values of generated code, with the operators of C++.
#pragma once

#include "ir/Ops.h"

#include <concepts>

namespace mw::cpu {

class Builder;

/// A scalar or a vector in the function being built, or a literal.
///
/// A literal takes the type of what it meets, and is an i64 or an f64 on its own. Arithmetic on
/// integer literals is done at once, so static shapes leave no code. A scalar that meets a vector
/// is broadcast. Integers are signed, except to `/`, `%` and `>>`, which are for indices and bits.
class Expr {
public:
  Expr() = default;
  Expr(Builder &builder, Value value) : owner(&builder), content(value) {}
  Expr(std::integral auto literal) : content(static_cast<int64_t>(literal)) {}
  Expr(double literal) : content(literal) {}

  explicit operator bool() const { return content.index() != 0; }

  /// The value of an integer literal.
  std::optional<int64_t> known() const;
  bool is(int64_t literal) const { return known() == literal; }
  bool isLiteral() const { return !owner; }
  double literal() const;

  // These are not for literals.
  Builder &builder() const { return *owner; }
  Value value() const { return std::get<Value>(content); }
  Type type() const { return value().getType(); }
  Type element() const { return getElementTypeOrSelf(type()); }
  bool isFloat() const { return isa<FloatType>(element()); }

  /// 1 for a scalar or a literal.
  int lanes() const;

private:
  Builder *owner = nullptr;
  std::variant<std::monostate, Value, int64_t, double> content;
};

/// `element` itself for one lane.
Type vectorOf(Type element, int lanes);

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
Expr operator/(Expr a, Expr b);
Expr operator%(Expr a, Expr b);
Expr operator&(Expr a, Expr b);
Expr operator|(Expr a, Expr b);
Expr operator^(Expr a, Expr b);
Expr operator<<(Expr a, Expr b);
Expr operator>>(Expr a, Expr b);

/// With a NaN on either side, only `!=` is true.
Expr operator<(Expr a, Expr b);
Expr operator<=(Expr a, Expr b);
Expr operator==(Expr a, Expr b);
Expr operator!=(Expr a, Expr b);
inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }
inline Expr operator~(Expr a) { return a ^ -1; }

Expr select(Expr condition, Expr ifTrue, Expr ifFalse);

/// `b` if either is a NaN.
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);

Expr abs(Expr x);
inline Expr isNan(Expr x) { return x != x; } // NOLINT(misc-redundant-expression)

/// a b + c, in one rounding where the machine can.
Expr multiplyAdd(Expr a, Expr b, Expr c);

/// The same number with another element type. An i1 is 0 or 1; other integers are signed.
Expr convert(Expr x, Type element);
Expr zeroExtend(Expr x, Type element);
Expr bitcast(Expr x, Type element);

/// Lane i of the result is lane `picks[i]` of `a` followed by `b`.
Expr pickLanes(Expr a, Expr b, ArrayRef<int32_t> picks);
Expr reverse(Expr x);

/// Combines the lanes of `x` pairwise, down to a scalar.
Expr combineLanes(Expr x, function_ref<Expr(Expr, Expr)> combine);

} // namespace mw::cpu
