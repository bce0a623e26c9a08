"""`train` takes any program that gives a loss: StableHLO, ONNX and text IR."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from jax_programs import lower, named, normal
from onnx_programs import model_of
from tiny_models import random_tokens, tiny_model
from training import train

RATE, DECAY = 0.01, 0.1
OPTIMIZER = {"lr": RATE, "weight_decay": DECAY, "no_shuffle": True}


def adamw(loss, weights, batches):
    """The loss of each batch and the last weights, by JAX's gradients and the paper's update."""
    weights, tree = jax.tree.flatten(weights)
    means, squares, losses = [0] * len(weights), [0] * len(weights), []
    gradient = jax.jit(jax.value_and_grad(loss))
    for step, batch in enumerate(batches, 1):
        value, gradients = gradient(tree.unflatten(weights), *batch)
        losses.append(float(value))
        for index, each in enumerate(map(np.asarray, jax.tree.leaves(gradients))):
            means[index] = 0.9 * means[index] + 0.1 * each
            squares[index] = 0.999 * squares[index] + 0.001 * each**2
            size = np.sqrt(squares[index] / (1 - 0.999**step)) + 1e-8
            decay = DECAY * weights[index] * (each.ndim > 1)
            weights[index] = weights[index] - RATE * (means[index] / (1 - 0.9**step) / size + decay)
    return losses, weights


def in_batches(count, *data):
    return list(zip(*(np.split(each, count) for each in data), strict=True))


def mlp_loss(params, x, y):
    hidden = jnp.tanh(x @ params["first"]["kernel"] + params["first"]["bias"])
    return jnp.mean((hidden @ params["last"] - y) ** 2)


PARAMS = {"first": {"bias": normal(7), "kernel": normal(5, 7)}, "last": normal(7, 3)}
X, Y = normal(24, 5), normal(24, 3)
MLP = {"weights": named(jax.tree.leaves(PARAMS)), "inputs": {"arg3": X, "arg4": Y}, "steps": 4}


def mlp_text(rows=6):
    return lower(mlp_loss, PARAMS, X[:rows], Y[:rows]).as_text(debug_info=True)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (6, {}),
        (6, {"mesh": "dp=4", "batch": 6}),
        (3, {"mesh": "dp=2,tp=2", "accumulate": 2, "axes": "params['last']=mlp,_"}),
    ],
)
def test_stablehlo_follows_jax(meshwright, rows, options):
    losses, weights = adamw(mlp_loss, PARAMS, in_batches(4, X, Y))
    got = train(meshwright, mlp_text(rows), **MLP, **OPTIMIZER, **options)
    assert got["loss"] == pytest.approx(losses, rel=1e-5)
    for name, wanted in named(weights).items():
        np.testing.assert_allclose(got.weights[name], wanted, atol=1e-5)
    assert got["rows"] == [6] * 4 and not got.log[0].keys() & {"tokens", "targets"}
    assert "cannot see stop_gradient" in got.stderr
    if "mesh" in options:
        assert "dp" in {axis for each in got.stats["collectives"] for axis in each["axes"]}


def test_the_folder_serves_as_the_programs_weights(meshwright):
    got = train(meshwright, mlp_text(), **MLP, **OPTIMIZER)
    params = jax.tree.structure(PARAMS).unflatten(got.weights[f"arg{n}"] for n in range(3))
    ran = meshwright.run(mlp_text(), weights=got.folder, inputs={"arg3": X[:6], "arg4": Y[:6]})
    assert ran["result0"] == pytest.approx(float(mlp_loss(params, X[:6], Y[:6])), rel=1e-5)


@pytest.mark.parametrize(
    "roles",
    [
        {"frozen": "params['first']*"},
        {"frozen": "arg0..arg1"},
        {"trained": "arg2"},
        {"trained": "params*", "frozen": ["arg0", "*kernel*"]},
    ],
)
def test_frozen_weights_have_no_state_and_stay_as_they_are(meshwright, roles):
    def loss(last, x, y):
        return mlp_loss(PARAMS | {"last": last}, x, y)

    losses, (last,) = adamw(loss, PARAMS["last"], in_batches(4, X, Y))
    first = train(meshwright, mlp_text(), **MLP | {"steps": 2}, **OPTIMIZER, **roles)
    rest = train(meshwright, mlp_text(), o=first.folder, resume=True, **MLP, **OPTIMIZER, **roles)
    assert first["loss"] + rest["loss"] == pytest.approx(losses, rel=1e-5)
    assert rest.state.keys() == {"exp_avg.arg2", "exp_avg_sq.arg2"}
    np.testing.assert_allclose(rest.weights["arg2"], last, atol=1e-5)
    for name in "arg0", "arg1":
        np.testing.assert_array_equal(rest.weights[name], MLP["weights"][name], strict=True)


def decoder_loss(params, tokens):
    x = params["table"][tokens]
    q, k, v = (jnp.einsum("ble,ehd->blhd", x, params[name]) for name in "qkv")
    mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
    logits = (x + jnp.einsum("blhd,hde->ble", mixed, params["o"])) @ params["table"].T
    picked = jnp.take_along_axis(jax.nn.log_softmax(logits[:, :-1]), tokens[:, 1:, None], 2)
    return -picked.mean()


def test_an_unannotated_decoder_is_sharded_and_resumes_on_another_mesh(meshwright):
    shapes = {"table": (61, 16), "q": (16, 4, 6), "k": (16, 4, 6), "v": (16, 4, 6), "o": (4, 6, 16)}
    dice = np.random.default_rng(0)
    params = {name: dice.normal(0, 0.3, shape).astype("f4") for name, shape in shapes.items()}
    tokens = random_tokens(24, 32).astype("i4")
    losses, _ = adamw(decoder_loss, params, in_batches(6, tokens))

    options = {"weights": named(jax.tree.leaves(params)), "inputs": {"arg5": tokens}, **OPTIMIZER}
    whole, half = (lower(decoder_loss, params, tokens[:rows]).as_text() for rows in (4, 2))
    first = train(meshwright, whole, steps=3, mesh="tp=2,sp=2", attention="ring", **options)
    options |= {"o": first.folder, "resume": True, "accumulate": 2}
    rest = train(meshwright, half, steps=6, mesh="dp=2,sp=2", **options)
    assert first["loss"] + rest["loss"] == pytest.approx(losses, rel=2e-5)
    assert first.stats["memory"]["optimizer"] < 0.8 * sum(2 * x.nbytes for x in params.values())
    assert "length" not in rest.stderr and "sp" in rest.stats["attention"][0]["layout"]


@pytest.mark.parametrize(("rows", "options"), [("N", {"batch": 6, "accumulate": 2}), ("6", {})])
def test_onnx_trains_its_initializers(meshwright, tmp_path, rows, options):
    graph = f"""mlp (float[{rows}, 5] x, float[{rows}, 3] y) => (float loss) {{
      wide = Gemm(x, kernel, bias)
      hidden = Tanh(wide)
      predicted = MatMul(hidden, last)
      error = Sub(predicted, y)
      squared = Mul(error, error)
      loss = ReduceMean<keepdims = 0>(squared)
    }}"""
    path = tmp_path / "mlp.onnx"
    onnx.save(model_of(graph, last=PARAMS["last"], **PARAMS["first"]), path)
    losses, weights = adamw(mlp_loss, PARAMS, in_batches(4, X, Y))
    data = {"x": X, "y": Y}
    got = train(meshwright, path, inputs=data, steps=4, mesh="dp=3", **OPTIMIZER, **options)
    assert got["loss"] == pytest.approx(losses, rel=1e-5)

    ran = meshwright.run(path, weights=got.folder, inputs={"x": X[:6], "y": Y[:6]})
    params = jax.tree.structure(PARAMS).unflatten(weights)
    assert ran["loss"] == pytest.approx(float(mlp_loss(params, X[:6], Y[:6])), rel=1e-4)


# A weighted sum of squares, and a running mean of the inputs that the loss also reads.
WITH_STATE = """
!rows = tensor<2x3xf32>
!row = tensor<3xf32>
func.func @main(%w: !row {mw.name = "w", mw.role = "trained"}, %mean: !row {mw.name = "mean"},
                %x: !rows {mw.name = "x", mw.sharding = #mw.sharding<[dp], []>},
                %share: tensor<2xf32> {mw.name = "share"})
    -> (!row {mw.updates = 1}, tensor<f32> {mw.name = "loss_sum"},
        tensor<f32> {mw.name = "targets"}) {
  %aim = arith.addf %w, %mean : !row
  %aims = mw.broadcast %aim [1] : !row -> !rows
  %error = arith.subf %x, %aims : !rows
  %squares = mw.einsum "be,be->b" %error, %error : !rows, !rows -> tensor<2xf32>
  %sum = mw.einsum "b,b->" %squares, %share : tensor<2xf32>, tensor<2xf32> -> tensor<f32>
  %targets = mw.reduce sum %share [0] : tensor<2xf32> -> tensor<f32>
  %total = mw.reduce sum %x [0] : !rows -> !row
  %both = arith.addf %mean, %total : !row
  %quarter = arith.constant dense<0.25> : !row
  %next = arith.mulf %both, %quarter : !row
  return %next, %sum, %targets : !row, tensor<f32>, tensor<f32>
}"""


def test_state_passes_through_micro_batches_and_checkpoints(meshwright):
    x, share = normal(16, 3), np.linspace(0.01, 0.2, 16, dtype="f4")
    means = [np.zeros(3, "f4")]
    for pair in np.split(x, 8):
        means.append((means[-1] + pair.sum(0)) / 4)

    def loss(w, x, share, mean):
        return ((x - w - mean) ** 2).sum(1) @ share / share.sum()

    losses, _ = adamw(loss, normal(3), in_batches(4, x, share, np.repeat(means[:-1], 2, 0)))
    options = {"weights": {"w": normal(3)}, "inputs": {"x": x, "share": share}, "accumulate": 2}
    first = train(meshwright, WITH_STATE, steps=2, mesh="dp=2", **options, **OPTIMIZER)
    options |= {"o": first.folder, "resume": True}
    rest = train(meshwright, WITH_STATE, steps=4, mesh="dp=1", **options, **OPTIMIZER)
    assert first["loss"] + rest["loss"] == pytest.approx(losses, rel=1e-5)
    np.testing.assert_allclose(rest.weights["mean"], means[-1], rtol=1e-5)


def test_dropout_keys_are_new_at_each_step_and_the_same_on_any_mesh(meshwright):
    def loss(w, x, keys):
        keep = jax.vmap(lambda key: jax.random.bernoulli(jax.random.key(key), 0.5, (5,)))(keys)
        return jnp.mean(jnp.where(keep, x * w, 0) ** 2)

    def losses(rows, **options):
        text = lower(loss, X[0], X[:rows], np.zeros(rows, "i4")).as_text(debug_info=True)
        files = {"weights": {"arg0": X[0]}, "inputs": {"arg1": X[:4]}, "no_shuffle": True}
        return train(meshwright, text, name="keys=dropout_keys", steps=3, lr=0, **files, **options)[
            "loss"
        ]

    plain = losses(4)
    assert len(set(plain)) == 3 and plain != losses(4, seed=1)
    assert losses(2, accumulate=2, mesh="dp=2") == pytest.approx(plain, rel=1e-6)


def test_imported_text_trains_as_its_folder_does(meshwright, tmp_path):
    model, rows = tiny_model(tmp_path / "model"), {"input_ids": random_tokens(6, 8)}
    text = meshwright("import", model, grad=True, batch=2, length=8).stdout
    options = {"inputs": rows, "steps": 3, "batch": 2, **OPTIMIZER}
    got = train(meshwright, text, weights=model, mesh="tp=2", **options)
    assert got["loss"] == pytest.approx(train(meshwright, model, **options)["loss"], rel=1e-5)
    assert (got.folder / "config.json").read_text() == (model / "config.json").read_text()


def test_weights_of_a_hugging_face_model_can_be_frozen(meshwright, tmp_path):
    model = tiny_model(tmp_path / "model")
    options = {"inputs": {"input_ids": random_tokens(2, 8)}, "mesh": "fsdp=2"}
    before = train(meshwright, model, steps=0, **options).weights
    got = train(meshwright, model, steps=2, trained="*.mlp.*", frozen="*.up_proj.*", **options)
    changed = {name for name, weight in got.weights.items() if (weight != before[name]).any()}
    assert got.weights.keys() == before.keys()
    assert changed == {name for name in before if "gate_proj" in name or "down_proj" in name}
    assert len(got.state) == 2 * len(changed)

    gradients = meshwright.run(model, grad=True, trained="model.norm.weight", **options).outputs
    assert gradients.keys() == {"loss", "grad.model.norm.weight"}
    meshwright.fails("explain", model, frozen="model.layers.0.*", match="only some layers")


def test_a_branch_that_is_not_finite_is_named(meshwright, tmp_path):
    def loss(w, x):
        return jax.lax.cond(x.sum() > 0, lambda: jnp.log(-(x * w)).sum(), lambda: w.sum())

    ones = np.ones((1, 2), "f4")
    files = {"weights": {"arg0": ones}, "inputs": {"arg1": ones}, "o": tmp_path / "out"}
    text = lower(loss, ones, ones).as_text()
    meshwright.fails("train", text, steps=1, status=1, match="infinity is mw.if at", **files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": None}, "no argument is trained"),
        ({"weights": None, "trained": "params*"}, "needs the weight 'arg0'"),
        ({"weights": {"kernel": X}}, "holds none under its name"),
        ({"weights": named([normal(7), normal(5, 7)])}, "'arg2' is data|'arg3' is data.*'arg2'"),
        ({"frozen": "arg0..arg4"}, "no argument is trained"),
        ({"trained": "arg0..arg4"}, "none takes the training data"),
        ({"frozen": "parms*"}, r"--frozen: 'parms\*' is not an argument"),
        ({"frozen": "arg2..arg0"}, "'arg0' comes before 'arg2'"),
        ({"name": "arg3=arg4"}, "more than one tensor would be called 'arg4'"),
        ({"state": "arg0=result0"}, r"'arg0' is f32\[7\], so 'result0'.*cannot update it"),
        ({"state": "arg0..arg1=result0"}, "selects 2 of the arguments.*1 of the results"),
        ({"batch": 12}, "--batch is 12, but the program takes 6 rows at a time"),
        ({"length": 9}, "--length 9: the program fixes its shapes"),
        ({"dropout": 0.1}, "--dropout cannot change a program"),
        ({"inputs": {"arg3": X, "arg4": Y[:7]}}, r"'arg4' has shape \[7, 3\].*\[24, 3\]"),
        ({"inputs": {"arg3": X}}, "has no tensor 'arg4'"),
        ({"inputs": {"arg3": X[:0], "arg4": Y[:0]}}, "holds no rows"),
        ({"inputs": None, "data": __file__}, "has no tokenizer"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(meshwright, tmp_path, options, message):
    meshwright.fails("train", mlp_text(), match=message, o=tmp_path / "out", **MLP | options)
    assert not (tmp_path / "out").exists()


def test_a_program_without_a_loss_is_refused(meshwright, tmp_path):
    text = lower(lambda w, x: x * w, X[0], X).as_text()
    files = {"weights": {"arg0": X[0]}, "inputs": {"arg1": X}, "o": tmp_path / "out"}
    meshwright.fails("train", text, steps=1, match=r"needs a loss.*f32\[24, 5\]", **files)
