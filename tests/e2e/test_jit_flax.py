"""Flax and optax in the user's own loop follow JAX's loss curve."""

import importlib.util
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from command import EXAMPLES
from jax_programs import assert_close, draw

pytestmark = pytest.mark.peers


@pytest.fixture
def example(mw):
    spec = importlib.util.spec_from_file_location("train_flax", EXAMPLES / "train_flax.py")
    module = sys.modules["train_flax"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def curve(example, step):
    state, losses = example.first_state(), []
    for index in range(5):
        state, loss = step(state, example.batch_of(index % 2, length=96))
        losses.append(float(loss))
    return losses


@pytest.mark.parametrize("mesh", ["sp=4", "tp=2,sp=2"])
def test_a_decoder_trains_with_the_loss_or_the_whole_step_compiled(mw, example, mesh):
    wanted = curve(example, jax.jit(example.step))
    assert wanted[-1] < wanted[0] - 0.1
    whole = mw.jit(example.step, mesh=mesh, attention="ring", donate_argnums=0)
    np.testing.assert_allclose(curve(example, whole), wanted, rtol=1e-4)
    loss = mw.jit(example.loss_of, mesh=mesh, attention="ring")
    around = jax.jit(lambda state, batch: example.step(state, batch, loss))
    np.testing.assert_allclose(curve(example, around), wanted, rtol=1e-4)

    short, long = (
        whole.explain(example.first_state(), example.batch_of(0, x)) for x in (4096, 16384)
    )
    assert long["peak_bytes_per_device"] < 4.2 * short["peak_bytes_per_device"]
    assert [each["form"] for each in long["attention"]] == ["ring"]


def test_the_example_runs(mw):
    subprocess.run([sys.executable, EXAMPLES / "train_flax.py"], check=True)


def test_logical_names_are_ours_and_flaxs_rules_too(mw):
    import flax.linen as nn

    class Mlp(nn.Module):
        names: tuple

        @nn.compact
        def __call__(self, x):
            initial = nn.with_logical_partitioning(nn.initializers.lecun_normal(), self.names[1:])
            h = nn.with_logical_constraint(nn.Dense(32, kernel_init=initial)(x), self.names[::2])
            return nn.Dense(8)(jnp.tanh(h))

    def sums(model, **options):
        weights, ours = model.init(jax.random.key(0), x), mw.jit(model.apply, **options)
        assert_close(ours(weights, x), model.apply(weights, x))
        return [(each["kind"], *each["axes"]) for each in ours.explain(weights, x)["collectives"]]

    x, theirs = draw(4, 8), Mlp(("rows", "model", "hidden"))
    assert sums(Mlp(("batch", "embed", "mlp")), mesh="tp=2") == [("all-reduce", "tp")]
    with nn.logical_axis_rules([("rows", None), ("hidden", "y"), ("unused", "y")]):
        assert sums(theirs, mesh="y=2") == [("all-reduce", "y")]
    with pytest.warns(UserWarning, match="hidden, model, rows"):
        assert sums(theirs, mesh="tp=2") == []


def test_nnx_modules_are_differentiated_and_updated_in_place(mw):
    import optax
    from flax import nnx

    class Net(nnx.Module):
        def __init__(self):
            rngs = nnx.Rngs(0)
            self.linear, self.norm = nnx.Linear(8, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs)
            self.dropout = nnx.Dropout(0.25, rngs=rngs)

        def __call__(self, x):
            return jnp.tanh(self.dropout(self.norm(self.linear(x)))).sum()

    def step(net, optimizer, x, loss=lambda net, x: net(x)):
        value, gradients = nnx.value_and_grad(loss)(net, x)
        optimizer.update(net, gradients)
        return value

    def trained(step):
        net = Net()
        optimizer = nnx.Optimizer(net, optax.sgd(0.01, 0.9), wrt=nnx.Param)
        losses = [step(net, optimizer, draw(6, 8, seed=seed)) for seed in range(3)]
        return losses, jax.tree.leaves(nnx.state(net, (nnx.Param, nnx.BatchStat)))

    loss = mw.jit(lambda net, x: net(x))
    assert_close(trained(mw.jit(step)), trained(step))
    assert_close(trained(lambda *operands: step(*operands, loss)), trained(step))
    assert_close(mw.jit(Net())(draw(6, 8)), Net()(draw(6, 8)))
