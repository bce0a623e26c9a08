"""`jit` under JAX's transformations, against JAX itself."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from command import MPIRUN, ROOT
from jax_programs import assert_close, draw
from jax_steps import ATTENTIONS, descend, first_state, operands, stack_of


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.1, 0.1),))


@jax.custom_jvp
def straight_through(x):
    return jnp.round(x)


straight_through.defjvp(lambda x, t: (jnp.round(x[0]), t[0]))


def with_rules_of_its_own(w, x):
    h = jax.checkpoint(lambda x: jax.nn.relu(straight_through(x @ w)))(x)
    return clip_gradient(h) * jax.lax.stop_gradient(jnp.tanh(h)) + h, jnp.argmax(h, -1)


TRANSFORMATIONS = {
    "grad": lambda f: jax.grad(lambda w, x: f(w, x)[0].sum(), (0, 1)),
    "jit": jax.jit,
    "grad of jit": lambda f: jax.grad(jax.jit(lambda w, x: jnp.sin(f(w, x)[0]).sum())),
    "jit of vjp": lambda f: jax.jit(lambda w, x: jax.vjp(lambda w: f(w, x)[0], w)[1](x @ w)),
    "vmap": lambda f: lambda w, x: jax.vmap(f, (None, 0))(w, jnp.stack([x, -x])),
    "vmap of grad": lambda f: (
        lambda w, x: jax.vmap(jax.grad(lambda x: f(w, x)[0].sum()))(jnp.stack([x, -x]))
    ),
    "scan": lambda f: lambda w, x: jax.lax.scan(lambda x, _: f(w, x), x, length=2),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_it_composes_and_keeps_the_rules_for_derivatives(mw, name):
    ours = mw.jit(with_rules_of_its_own, mesh="sp=2", axes="arg1=length,_")
    w, x = draw(8, 8), draw(6, 8, seed=1)
    assert_close(
        TRANSFORMATIONS[name](ours)(w, x), TRANSFORMATIONS[name](with_rules_of_its_own)(w, x)
    )


def test_a_loss_with_other_results_and_a_second_derivative(mw):
    def loss(w, x):
        return jnp.sin(x @ w).sum(), jnp.cos(x @ w)

    w, x = draw(4, 4), draw(3, 4, seed=1)
    for use in (lambda a, b: 3 * a), (lambda a, b: a + b.sum()), (lambda a, b: b.sum()):
        got, wanted = (
            jax.grad(lambda w, f=f, use=use: use(*f(w, x)))(w) for f in (mw.jit(loss), loss)
        )
        assert_close(got, wanted)
    got, wanted = (
        jax.grad(lambda w, f=f: jnp.square(jax.grad(lambda w: f(w, x)[0])(w)).sum())(w)
        for f in (mw.jit(loss), loss)
    )
    assert_close(got, wanted)


def test_a_tracer_that_the_function_closes_over(mw):
    x = draw(3, 4)
    got, wanted = (
        jax.jit(jax.grad(lambda w, jit=jit: jit(lambda x: jnp.tanh(x @ w).sum())(x)))(draw(4, 4))
        for jit in (mw.jit, jax.jit)
    )
    assert_close(got, wanted)


def test_typed_keys_go_in_and_out(mw):
    def noisy(key, x):
        key, used = jax.random.split(key)
        return key, x * jax.random.bernoulli(used, 0.5, x.shape)

    key, x = jax.random.key(3), draw(4, 8)
    for got in mw.jit(noisy)(key, x), jax.jit(mw.jit(noisy))(key, x):
        assert got[0] == noisy(key, x)[0]
        assert_close(got[1], noisy(key, x)[1])


def test_check_compares_with_jax_itself(mw):
    w, x = draw(8, 8), draw(6, 8, seed=1)
    report = mw.jit(with_rules_of_its_own, grad=True).check(w, x)
    names = [each["name"] for each in report["framework"]["results"]]
    assert report and names == ["result0", "result1", "grad.arg0", "grad.arg1"]

    # This primitive means another thing in StableHLO than to JAX, as after a faulty import.
    two_faced = jax.extend.core.Primitive("two_faced")
    two_faced.def_abstract_eval(lambda x: x)
    factors = iter([2.0, 3.0])
    jax.interpreters.mlir.register_lowering(
        two_faced, jax.interpreters.mlir.lower_fun(lambda x: x * next(factors), False)
    )
    report = mw.jit(two_faced.bind).check(x)
    assert report["results"][0]["passed"] and not report
    assert "WRONG" in str(report) and str(report).endswith("FAIL\n")


@pytest.mark.parametrize("wrap", ["plain", "scan", "checkpoint", "scan of checkpoint"])
@pytest.mark.parametrize("attention", ATTENTIONS)
def test_attention_that_jax_has_differentiated_runs_as_a_ring(mw, attention, wrap):
    step = stack_of(ATTENTIONS[attention], wrap)
    ring = mw.jit(step, mesh="sp=4", attention="ring")
    assert_close(ring(*operands(64)), step(*operands(64)))
    short, long = (ring.explain(*operands(length)) for length in (4096, 16384))
    assert [each["form"] for each in long["attention"]] == ["ring"] * (1 if "scan" in wrap else 2)
    assert long["peak_bytes_per_device"] < 4.2 * short["peak_bytes_per_device"]


def test_a_form_is_refused_where_attention_stays_quadratic(mw):
    def with_weights(q):
        weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, q))
        return jnp.einsum("bhqk,bkhd->bqhd", weights, q), weights

    line = with_weights.__code__.co_firstlineno + 1
    with pytest.raises(mw.InputError, match=rf"test_jit_jax.py:{line}.*other users"):
        mw.jit(with_weights, mesh="sp=2", attention="ring")(draw(1, 32, 2, 4))


def test_dropout_on_the_weights_is_part_of_the_attention(mw):
    def dropping(q, kept):
        weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, q))
        return jnp.einsum("bhqk,bkhd->bqhd", jnp.where(kept, weights / 0.5, 0), q)

    q, kept = draw(1, 32, 2, 4), draw(1, 2, 32, 32) > 0
    assert_close(mw.jit(dropping, mesh="sp=2", attention="ring")(q, kept), dropping(q, kept))


def test_donated_state_stays_on_the_devices(mw, monkeypatch):
    step = mw.jit(descend, mesh="tp=2", axes="arg2=embed,mlp", donate_argnums=0)
    ours, theirs, x = first_state(), first_state(), np.asarray(draw(4, 8, seed=1))
    copied, tensors = [], mw._native.tensors
    monkeypatch.setattr(mw._native, "tensors", lambda x: copied.append(set(x)) or tensors(x))
    for _ in range(3):
        old, (_, ours), (_, theirs) = ours, step(ours, x), descend(theirs, x)
    assert copied[-1] == {"arg3"}
    with pytest.raises(mw.InputError, match="donated to a later call"):
        np.asarray(old["w"])
    # A call with other state must not spoil this one.
    step(first_state(), x)
    assert_close(jax.tree.map(np.asarray, ours), theirs)
    assert_close(np.from_dlpack(step(ours, x)[1]["w"]), descend(theirs, x)[1]["w"])


def test_the_same_script_spans_processes(mw, programs, tmp_path):
    if not list(programs.parent.glob("lib/**/*meshwright-mpi*")):
        pytest.skip("this build has no MPI")
    script = """if True:
        import jax, meshwright, numpy as np
        from jax_programs import assert_close, draw
        from jax_steps import descend, first_state
        step = meshwright.jit(descend, mesh="tp=4", axes="arg2=embed,mlp", donate_argnums=0)
        ours, theirs, x = first_state(), first_state(), draw(4, 8, seed=1)
        for _ in range(3):
            (_, ours), (_, theirs) = step(ours, x), descend(theirs, x)
        assert_close(jax.tree.map(np.asarray, ours), theirs)
        print("agreed")"""
    words = [MPIRUN, "-n", "2", sys.executable, "-c", script]
    assert subprocess.check_output(words, cwd=ROOT / "tests" / "e2e").count(b"agreed") == 2


def test_compile_explain_and_plan_take_a_function(mw):
    x = draw(2, 64, 4, 8)

    def causal(x):
        return jax.nn.dot_product_attention(x, x, x, is_causal=True)

    assert_close(mw.compile(causal, {"x": x}, mesh="sp=2")(x=x)["result0"], causal(x))
    assert mw.explain(causal, [x], mesh="sp=2", attention="ulysses")["collectives"]
    assert mw.plan(causal, [x], devices=2, machine="h100")["candidates"][0]["devices"] == 2
    assert mw.check(causal, [x], mesh="sp=2")["framework"]["passed"]


def test_advice_names_the_line_that_calls_a_helper(mw):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), "x")

    def shard(x, *spec):
        return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))

    def model(x):
        x = shard(jnp.tanh(x), "x")
        x = shard(jnp.sin(x), "x")
        return shard(x * 2, None, "x")

    report = mw.jit(model).explain(jax.device_put(draw(4, 4), jax.NamedSharding(mesh, jax.P("x"))))
    first = model.__code__.co_firstlineno
    lines = [
        int(x) - first for x in re.findall(r"test_jit_jax.py:(\d+):\d+ \(through", str(report))
    ]
    assert {1, 2, 3} <= set(lines)
