"""Each op's compiled derivative, against finite differences of the compiled op in f64.

A test packs many cases into one program, each with arguments of its own, so that it compiles twice
in all: once for the gradients, and once for the losses at all the points that it needs.
"""

import re

import numpy as np
import pytest
from attention_programs import FORMS, NAMES, tensor

STEP = 1e-6


class Case:
    """`%y = op`, in which `{a}` is the type of the operand `%a`, and `{y}` that of the result."""

    def __init__(self, op, shape, **operands):
        self.op, self.shape = op, tuple(shape)
        self.operands = {name: np.asarray(array) for name, array in operands.items()}
        self.floats = [name for name, array in self.operands.items() if array.dtype.kind == "f"]

    def type_of(self, name, *before):
        if name in ("y", "weights"):
            return tensor((*before, *self.shape), "f64")
        array = self.operands[name]
        element = {"f": "f64", "i": "i64", "b": "i1"}[array.dtype.kind]
        return tensor((*before, *array.shape), element)

    def loss(self, number):
        """Text for `%loss_N`, a weighted sum of the result. All its values' names end in `_N`."""
        text = re.sub(r"{(\w+)}", lambda match: self.type_of(match[1]), self.op)
        *before, last = text.split(";")
        y = self.type_of("y")
        text = f"""{"".join(before)}
            %y = {last}
            %terms = arith.mulf %y, %weights : {y}
            %loss = mw.reduce sum %terms {list(range(len(self.shape)))} : {y} -> tensor<f64>"""
        return re.sub(r"%(\w+)", rf"%\1_{number}", text)


def function(arguments, body, results):
    declared = ", ".join(
        f'%{name}: {type} {{mw.name = "{name}"{more}}}' for name, (type, more) in arguments.items()
    )
    types = ", ".join(results.values())
    return f"""
        func.func @main({declared}) -> ({types}) {{
          {body}
          return {", ".join(results)} : {types}
        }}"""


def compiled_gradients(meshwright, cases, inputs, axes, **options):
    arguments, body = {}, "%total_0 = arith.constant dense<0.0> : tensor<f64>"
    for n, case in enumerate(cases):
        for name in [*case.operands, "weights"]:
            named = f", mw.axes = {axes[name]}" if name in axes else ""
            arguments[f"{name}_{n}"] = (case.type_of(name), named)
        body += f"\n{case.loss(n)}\n%total_{n + 1} = arith.addf %total_{n}, %loss_{n} : tensor<f64>"
    program = function(arguments, body, {f"%total_{len(cases)}": "tensor<f64>"})
    return meshwright.run(program, inputs=inputs, grad=True, **options)


def slopes(meshwright, cases, inputs, directions):
    """Each loss's slope along each of its directions. A loop visits a step up and down each."""
    arguments, stacks, body, results = {}, {}, "", {}
    for n, case in enumerate(cases):
        turns, slices = 2 * len(case.floats), []
        for name in [*case.operands, "weights"]:
            key = f"{name}_{n}"
            stack = np.stack([inputs[key]] * turns)
            if name in case.floats:
                up = 2 * case.floats.index(name)
                stack[up] += STEP * directions[key]
                stack[up + 1] -= STEP * directions[key]
            stacks[f"all_{key}"] = stack
            arguments[f"all_{key}"] = (case.type_of(name, turns), "")
            slices.append(f"%{key} = %all_{key} : {case.type_of(name, turns)}")
        results[f"%losses_{n}"] = tensor([turns], "f64")
        body += f"""
            %losses_{n} = mw.scan {turns} slice({", ".join(slices)}) stack(tensor<{turns}xf64>) {{
              {case.loss(n)}
              mw.yield %loss_{n} : tensor<f64>
            }}"""
    losses = meshwright.run(function(arguments, body, results), inputs=stacks)
    return {
        f"{name}_{n}": (up - down) / (2 * STEP)
        for n, case in enumerate(cases)
        for name, (up, down) in zip(case.floats, losses[f"result{n}"].reshape(-1, 2), strict=True)
    }


def expect_finite_differences(meshwright, cases, axes=None, placements=({},)):
    random, inputs = np.random.default_rng(0), {}
    for n, case in enumerate(cases):
        inputs |= {f"{name}_{n}": array for name, array in case.operands.items()}
        inputs[f"weights_{n}"] = random.normal(size=case.shape)
    directions = {name: random.normal(size=array.shape) for name, array in inputs.items()}
    expected = slopes(meshwright, cases, inputs, directions)
    for options in placements:
        gradients = compiled_gradients(meshwright, cases, inputs, axes or {}, **options)
        for key, slope in expected.items():
            name, n = key.rsplit("_", 1)
            got = np.vdot(gradients[f"grad.{key}"], directions[key])
            assert got == pytest.approx(slope, rel=1e-6, abs=1e-7), (
                name,
                cases[int(n)].op,
                options,
            )


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


SMALL, LARGE = [0.3, -0.8, 0.6, 0.2], [1.3, 2.6, 1.1, 4.2]
OTHER, THIRD = [0.7, -0.3, 0.13, -2], [0.9, 0.1, 0.3, 1]


def elementwise(names, *operands):
    operands = dict(zip("abc", operands, strict=False))
    uses = ", ".join(f"%{name}" for name in operands)
    return [Case(f"{name} {uses} : {{y}}", [4], **operands) for name in names]


def dialect(prefix, names):
    return [f"{prefix}.{name}" for name in names.split()]


def test_elementwise_ops(meshwright):
    anywhere = """absf acos asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
                  log1p round roundeven sin sinh tan tanh trunc"""
    binary = dialect("arith", "addf subf mulf divf remf maximumf minimumf maxnumf minnumf")
    cases = [
        *elementwise([*dialect("math", anywhere), "arith.negf"], SMALL),
        *elementwise(dialect("math", "acosh log log10 log2 rsqrt sqrt"), LARGE),
        *elementwise([*binary, "math.atan2", "math.copysign"], SMALL, OTHER),
        *elementwise(["math.powf"], LARGE, OTHER),
        *elementwise(["math.fma"], SMALL, OTHER, THIRD),
        Case("arith.mulf %a, %a : {y}", [4], a=SMALL),
        Case("math.clampf %a to [%b, %c] : {y}", [4], a=SMALL, b=OTHER, c=THIRD),
        Case("math.clampf %a to [%c, %b] : {y}", [4], a=SMALL, b=OTHER, c=THIRD),
        Case("math.fpowi %a, %n : {a}, {n}", [4], a=SMALL, n=[-2, 3, 0, 1]),
        Case("arith.select %p, %a, %b : {p}, {y}", [4], a=SMALL, b=OTHER, p=[True, False] * 2),
    ]
    expect_finite_differences(meshwright, cases)


def test_tensor_ops(meshwright):
    x, m, row = normal(2, 3, 4), normal(3, 4), normal(1, 4)
    i = [[2, -1, 2], [0, 7, 1]]
    cases = [
        Case("mw.constrain %x <batch, length, _> : {y}", [2, 3, 4], x=x),
        Case('mw.einsum "abc,bc->ba" %x, %m : {x}, {m} -> {y}', [3, 2], x=x, m=m),
        Case('mw.einsum "abc,dc->dab" %x, %m : {x}, {m} -> {y}', [3, 2, 3], x=x, m=m),
        Case('mw.einsum "bc,dc->bd" %m, %m : {m}, {m} -> {y}', [3, 3], m=m),
        Case('mw.gather "vc,ab->abc" %m, %i : {m}, {i} -> {y}', [2, 3, 4], m=m, i=i),
        Case('mw.gather "abv,ab->ba" %x, %i : {x}, {i} -> {y}', [3, 2], x=x, i=i),
        Case('mw.scatter sum "abc,ab->cv" %x, %i : {x}, {i} -> {y}', [4, 5], x=x, i=i),
        Case('mw.scatter max "abc,ab->vc" %x, %i : {x}, {i} -> {y}', [3, 4], x=x, i=i),
        Case('mw.scatter min "abc,ab->vc" %x, %i : {x}, {i} -> {y}', [2, 4], x=x, i=i),
        Case("mw.broadcast %m [2, 0] : {m} -> {y}", [4, 2, 3], m=m),
        Case("mw.broadcast %row [0, 1] : {row} -> {y}", [3, 4], row=row),
        Case("mw.transpose %x [2, 0, 1] : {x} -> {y}", [4, 2, 3], x=x),
        Case("mw.reshape %m : {m} -> {y}", [2, 6], m=m),
        Case("mw.reverse %m [0] : {y}", [3, 4], m=m),
        Case("mw.slice %m [1, 2] : {m} -> {y}", [2, 1], m=m),
        Case("mw.pad %m [1, -1] fill 2.0 : f64 : {m} -> {y}", [3, 5], m=m),
        Case("mw.concat %m, %row, %m along 0 : {m}, {row}, {m} -> {y}", [7, 4], m=m, row=row),
        Case("mw.reduce sum %x [0, 2] : {x} -> {y}", [3], x=x),
        Case("mw.reduce max %x [1] : {x} -> {y}", [2, 4], x=x),
        Case("mw.reduce min %m [0] : {m} -> {y}", [4], m=m),
        Case("mw.cumsum %m along 0 : {y}", [3, 4], m=m),
        Case("mw.softmax %x along 1 : {y}", [2, 3, 4], x=x),
    ]
    axes = {"x": "#mw.axes<_, length, mlp>", "m": "#mw.axes<length, mlp>"}
    expect_finite_differences(meshwright, cases, axes, [{}, {"mesh": "sp=2,tp=3"}])


def test_loops(meshwright):
    loops = """
        %zero = arith.constant dense<0.0> : {first}
        %last, %sums, %each = mw.scan 3 DIRECTION
            carry(%x = %first : {first}, %sum = %zero : {first})
            slice(%w = %layers : {layers}) stack({layers}) {
          %inner = mw.scan 2 carry(%z = %x : {first}) {
            %product = arith.mulf %z, %w : {first}
            %next = math.cos %product : {first}
            mw.yield %next : {first}
          }
          %mixed = arith.mulf %inner, %shared : {first}
          %more = arith.addf %sum, %x : {first}
          mw.yield %mixed, %more, %inner : {first}, {first}, {first}
        }
        %ends = arith.mulf %last, %sums : {first}
        %spread = mw.broadcast %ends [1] : {first} -> {y};
        arith.mulf %each, %spread : {y}"""
    cases = [
        Case(
            loops.replace("DIRECTION", way), [3, 4], first=SMALL, layers=normal(3, 4), shared=OTHER
        )
        for way in ["", "reverse"]
    ]
    # The carries trade places, and one starts from a constant.
    swap = """
        %one = arith.constant dense<1.0> : {y}
        %p, %q = mw.scan 3 carry(%u = %one : {y}, %v = %first : {y}) {
          %wave = math.sin %u : {y}
          mw.yield %v, %wave : {y}, {y}
        };
        arith.mulf %p, %q : {y}"""
    cases.append(Case(swap, [4], first=SMALL))
    axes = {"first": "#mw.axes<length>"}
    expect_finite_differences(meshwright, cases, axes, [{}, {"mesh": "sp=3"}])


def attention_case(clauses, **operands):
    q, k, v = normal(2, 11, 4, 3), normal(2, 11, 2, 3), normal(2, 11, 2, 2)
    op = f"mw.attention %q, %k, %v {clauses} : {{q}}, {{k}}, {{v}} -> {{y}}"
    return Case(op, [2, 11, 4, 2], q=q, k=k, v=v, **operands)


def test_attention_in_every_form(meshwright):
    places = np.arange(11)
    case = attention_case(
        "causal window 7 scale 0.7 softcap 1.5 padding(%real : {real}) documents(%ids : {ids})",
        real=places >= np.array([[0], [2]]),
        ids=places // np.array([[9], [5]]),
    )
    placements = [{"mesh": "sp=4", "attention": form, "block": 2} for form in FORMS]
    expect_finite_differences(meshwright, [case], dict.fromkeys("qkv", NAMES), placements)


def test_attention_by_the_operands_of_its_regions(meshwright):
    regions = """
        with(%bias "khq" : {bias}, %gain "g" : {gain})
        score(%s: f64, %b: f64, %g: f64) {
          %scaled = arith.mulf %s, %g : f64
          %wave = math.sin %scaled : f64
          %sum = arith.addf %wave, %b : f64
          mw.yield %sum : f64
        } dropout(%b: f64, %g: f64) {
          %zero = arith.constant 0.0 : f64
          %kept = arith.cmpf ogt, %b, %zero : f64
          %factor = arith.select %kept, %g, %zero : f64
          mw.yield %factor : f64
        }"""
    cases = [
        attention_case("alibi(%slopes : {slopes}) lengths(%n : {n})", slopes=THIRD, n=[11, 6]),
        attention_case("causal" + regions, bias=normal(11, 2, 11), gain=[0.8, 1.7]),
    ]
    placements = [{}, {"mesh": "sp=3", "attention": "ring"}]
    expect_finite_differences(meshwright, cases, dict.fromkeys("qkv", NAMES), placements)
