"""Elementwise ops. Where one has a corner, its formula gives PyTorch's gradient there."""

import math
from collections.abc import Callable
from typing import Any

from meshwright._torch.builder import Operand, Value, wide, width
from meshwright._torch.lower.site import Site, lowers


def _working(b: Site, *operands: Operand) -> list[Value]:
    return b.align(*(b.convert(each, wide(b.dtype)) for each in operands))


def _applies(op: str) -> Callable[..., Value]:
    return lambda b, *operands: b.apply(op, *_working(b, *operands))


def _rounds(op: str) -> Callable[..., Value]:
    return lambda b, x: b.apply(op, x) if x.is_float else x


def _compares(relation: str) -> Callable[..., Value]:
    return lambda b, x, y: b.compare(relation, *b.promote(x, y))


_SAME_IN_MATH = """acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp exp2 expm1 log log10
log1p log2 rsqrt sin sinh sqrt tan tanh"""
for _name in _SAME_IN_MATH.split():
    lowers(_name)(_applies(f"math.{_name}"))
for _name in "ceil", "floor", "trunc":
    lowers(_name)(_rounds(f"math.{_name}"))
for _name in "eq", "ne", "lt", "le", "gt", "ge":
    lowers(_name)(_compares(_name))
for _name in "and", "or", "xor":
    lowers(f"bitwise_{_name}", f"logical_{_name}")(_applies(f"arith.{_name}i"))
lowers("sigmoid")(_applies("mw.logistic"))


def _is_within_width(b: Site, places: Value) -> Value:
    """A shift by any other number of places moves every bit out."""
    is_short = b.compare("lt", places, width(b.dtype))
    return b.apply("arith.andi", b.compare("ge", places, 0), is_short)


@lowers("bitwise_left_shift", "__lshift__")
def _shift_left(b: Site, x: Operand, places: Operand) -> Value:
    x, places = _working(b, x, places)
    return b.select(_is_within_width(b, places), b.apply("arith.shli", x, places), 0)


@lowers("bitwise_right_shift", "__rshift__")
def _shift_right(b: Site, x: Operand, places: Operand) -> Value:
    x, places = _working(b, x, places)
    places = b.select(_is_within_width(b, places), places, width(b.dtype) - 1)
    return b.apply("arith.shrsi", x, places)


@lowers("round")
def _round(b: Site, x: Value, decimals: int = 0) -> Value:
    if decimals:
        return b.div(b.apply("math.roundeven", b.mul(x, 10.0**decimals)), 10.0**decimals)
    return b.apply("math.roundeven", x) if x.is_float else x


@lowers("bitwise_not", "logical_not")
def _not(b: Site, x: Value) -> Value:
    return b.apply("arith.xori", b.convert(x, b.dtype), -1)


@lowers("add")
def _add(b: Site, x: Operand, y: Operand, alpha: float = 1) -> Value:
    if y == 0 and isinstance(x, Value) and not x.is_float:
        return x
    x, y = _working(b, x, y)
    y = y if alpha == 1 else _mul(b, y, alpha)
    return b.apply("arith.ori", x, y) if b.dtype == "i1" else b.add(x, y)


@lowers("sub")
def _sub(b: Site, x: Operand, y: Operand, alpha: float = 1) -> Value:
    if isinstance(y, Value) and y.origin[:2] == ("max", x) and alpha == 1:
        return b.sub(x, y).made_by("less its max", *y.origin[1:])
    x, y = _working(b, x, y)
    return b.sub(x, y if alpha == 1 else b.mul(y, alpha))


@lowers("mul")
def _mul(b: Site, x: Operand, y: Operand) -> Value:
    x, y = _working(b, x, y)
    return b.apply("arith.andi", x, y) if b.dtype == "i1" else b.mul(x, y)


@lowers("div")
def _div(b: Site, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    x, y = _working(b, x, y)
    if rounding_mode == "floor" and x.is_float:
        # The quotient alone could round up to the next whole number.
        rest = _fmod(b, x, y)
        truncated = b.apply("math.roundeven", b.div(b.sub(x, rest), y))
        floored = b.select(_has_other_sign(b, rest, y), b.sub(truncated, 1), truncated)
        return b.select(b.compare("eq", y, 0), b.div(x, y), floored)
    if rounding_mode == "floor":
        return b.apply("arith.floordivsi", x, y)
    return b.apply("math.trunc", b.div(x, y)) if rounding_mode and x.is_float else b.div(x, y)


@lowers("fmod")
def _fmod(b: Site, x: Operand, y: Operand) -> Value:
    return b.arithmetic("remf", "remsi", *_working(b, x, y))


@lowers("remainder")
def _remainder(b: Site, x: Operand, y: Operand) -> Value:
    x, y = _working(b, x, y)
    rest = _fmod(b, x, y)
    return b.select(_has_other_sign(b, rest, y), b.add(rest, y), rest)


def _has_other_sign(b: Site, rest: Value, divisor: Value) -> Value:
    differs = b.compare("ne", b.compare("lt", rest, 0), b.compare("lt", divisor, 0))
    return b.apply("arith.andi", differs, b.compare("ne", rest, 0))


@lowers("neg")
def _neg(b: Site, x: Value) -> Value:
    return b.apply("arith.negf", x) if x.is_float else b.sub(0, x)


@lowers("abs")
def _abs(b: Site, x: Value) -> Value:
    return b.apply("math.absf" if x.is_float else "math.absi", x)


@lowers("sign")
def _sign(b: Site, x: Value) -> Value:
    above, below = (b.convert(b.compare(each, x, 0), b.dtype) for each in ("gt", "lt"))
    return b.sub(above, below)


@lowers("reciprocal")
def _reciprocal(b: Site, x: Value) -> Value:
    return b.div(*_working(b, 1, x))


@lowers("pow")
def _pow(b: Site, base: Operand, exponent: Operand) -> Value:
    if exponent in (2, 3):
        (x,) = _working(b, base)
        return b.mul(x, x) if exponent == 2 else b.mul(b.mul(x, x), x)
    return b.apply("math.powf" if "f" in b.dtype else "math.ipowi", *_working(b, base, exponent))


@lowers("maximum")
def _maximum(b: Site, x: Value, y: Value) -> Value:
    return b.arithmetic("maximumf", "ori" if b.dtype == "i1" else "maxsi", *_working(b, x, y))


@lowers("minimum")
def _minimum(b: Site, x: Value, y: Value) -> Value:
    return b.arithmetic("minimumf", "andi" if b.dtype == "i1" else "minsi", *_working(b, x, y))


@lowers("clamp")
def _clamp(b: Site, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    for relation, limit, bound in ("le", _maximum, min), ("ge", _minimum, max):
        if isinstance(bound, Value):
            x = limit(b, x, bound)
        elif bound is not None:
            x, at = _working(b, x, bound)
            x = b.select(b.compare(relation, x, at), at, x)
    return x


@lowers("hardtanh")
def _hardtanh(b: Site, x: Value, min_val: float = -1, max_val: float = 1) -> Value:
    return _clamp(b, x, min_val, max_val)


@lowers("where")
def _where(b: Site, condition: Value, if_true: Operand, if_false: Operand) -> Value:
    return b.select(condition, b.convert(if_true, b.dtype), b.convert(if_false, b.dtype))


@lowers("isnan")
def _isnan(b: Site, x: Value) -> Value:
    return b.compare("ne", x, x)


@lowers("isinf")
def _isinf(b: Site, x: Value) -> Value:
    return b.compare("eq", _abs(b, b.convert(x, x.dtype if x.is_float else "f32")), math.inf)


@lowers("relu")
def _relu(b: Site, x: Value) -> Value:
    return b.select(b.compare("le", x, 0), 0, x)


@lowers("leaky_relu")
def _leaky_relu(b: Site, x: Value, negative_slope: float = 0.01) -> Value:
    return b.select(b.compare("gt", x, 0), x, b.mul(x, negative_slope))


@lowers("elu")
def _elu(b: Site, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    (x,) = _working(b, x)
    is_positive = b.compare("gt", x, 0)
    below = b.mul(b.apply("math.expm1", b.mul(b.select(is_positive, 0, x), input_scale)), alpha)
    return b.mul(b.select(is_positive, x, below), scale)


@lowers("silu")
def _silu(b: Site, x: Value) -> Value:
    (x,) = _working(b, x)
    return b.mul(x, b.apply("mw.logistic", x))


@lowers("softplus")
def _softplus(b: Site, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    (x,) = _working(b, x)
    scaled = b.mul(x, beta)
    smooth = b.div(b.apply("mw.softplus", scaled), beta)
    return b.select(b.compare("gt", scaled, threshold), x, smooth)


@lowers("log_sigmoid")
def _log_sigmoid(b: Site, x: Value) -> Value:
    return _neg(b, b.apply("mw.softplus", _neg(b, *_working(b, x))))


@lowers("gelu")
def _gelu(b: Site, x: Value, approximate: str = "none") -> Value:
    (x,) = _working(b, x)
    if approximate == "tanh":
        cubic = b.add(x, b.mul(b.mul(b.mul(x, x), x), 0.044715))
        step = b.apply("math.tanh", b.mul(cubic, math.sqrt(2 / math.pi)))
    else:
        step = b.apply("math.erf", b.mul(x, math.sqrt(0.5)))
    return b.mul(b.mul(x, 0.5), b.add(step, 1))


@lowers("_to_copy", "clone", "alias", "detach", "lift_fresh_copy")
def _same(b: Site, x: Value, **placement: Any) -> Value:
    return x


@lowers("meshwright::stop_gradient")
def stop_gradient(b: Site, x: Value) -> Value:
    return b.apply("mw.stop_gradient", x)
