"""The target xla on JAX's CPU devices, against JAX itself and against the CPU back end."""

import collections
import re
import socket
import subprocess
import sys

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np
import pytest
from attention_programs import FORMS, attention
from command import LAYERS
from jax import P
from jax_programs import assert_close, draw
from jax_steps import ATTENTIONS, descend, first_state, operands, stack_of
from tiny_models import random_tokens, tiny_model

BYTES = {"f32": 4, "s32": 4, "s64": 8, "pred": 1, "s8": 1, "u8": 1}


def causal(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def mesh_of(**sizes):
    return jax.sharding.Mesh(np.array(jax.devices()[::-1]).reshape(*sizes.values()), tuple(sizes))


def compiled(program):
    """What XLA made of a program."""
    function = program._function
    ports = function.module.arguments
    types = [
        jax.ShapeDtypeStruct(
            x.shape, jax.dtypes.canonicalize_dtype(x.dtype), sharding=function.sharding_of(x)
        )
        for x in ports
    ]
    return function.jitted.lower(*types).compile()


def agree(mw, model, inputs, **options):
    ours, native = (
        mw.compile(model, inputs, target=x, **options)(**inputs) for x in ("xla", "cpu")
    )
    assert_close({name: np.asarray(x) for name, x in ours.items()}, native)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_with_many_clauses_forward_and_backward(mw, tmp_path, form):
    (path := tmp_path / "attention.mlir").write_text("""
        !q = tensor<2x45x8x4xf32>
        !k = tensor<2x45x4x4xf32>
        !ids = tensor<2x45xi32>
        func.func @main(%q: !q {mw.axes = #mw.axes<batch, length, heads, kv>}, %k: !k, %v: !k,
                        %ids: !ids, %sinks: tensor<8xf32>) -> tensor<f32> {
          %o = mw.attention %q, %k, %v causal window 21 softcap 3.0 documents(%ids : !ids)
              sinks(%sinks : tensor<8xf32>) : !q, !k, !k -> !q
          %loss = mw.einsum "blhd,blhd->" %o, %o : !q, !q -> tensor<f32>
          return %loss : tensor<f32>
        }""")
    shapes = (2, 45, 8, 4), (2, 45, 4, 4), (2, 45, 4, 4), (), (8,)
    inputs = {f"arg{x}": np.asarray(draw(*shape, seed=x)) for x, shape in enumerate(shapes)}
    inputs["arg3"] = np.arange(45, dtype=np.int32) // np.array([[30], [7]], np.int32)
    agree(mw, path, inputs, mesh="sp=4", attention=form, block=5, grad=True)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"mesh": "tp=3", "remat": "full", "token_block": 4}),
        ("gpt_oss", {"mesh": "ep=2,sp=2", "experts": "all-to-all"}),
        ("deepseek_v3", {"mesh": "ep=2,tp=2", "experts": "gather"}),
        ("qwen3_5_text", {"mesh": "fsdp=2,sp=2"}),
    ],
)
def test_a_models_gradients(mw, tmp_path, family, options):
    model = tiny_model(tmp_path / family, family)
    agree(mw, model, {"input_ids": random_tokens(2, 13)}, grad=True, **options)


def test_a_model_composes_with_jit_and_grad(mw, tmp_path):
    model, ids = tiny_model(tmp_path / "llama"), random_tokens(2, 16)
    inputs = {"input_ids": ids, "labels": ids}
    program = mw.compile(model, inputs, target="xla", mesh=mesh_of(fsdp=2, sp=2))
    assert program(**inputs)["logits"].sharding.spec == P("fsdp", "sp", None)
    got = jax.jit(jax.grad(lambda weights: 2 * program(**inputs, **weights)["loss"]))(
        program.weights
    )
    wanted = mw.run(model, inputs, grad=True)
    assert_close(got, {name: 2 * wanted[f"grad.{name}"] for name in got})


def test_a_step_takes_and_gives_sharded_arrays_and_donates(mw):
    mesh = mesh_of(dp=2, tp=2)
    step = mw.jit(descend, mesh=mesh, axes="arg2=embed,mlp", target="xla", donate_argnums=0)
    ours, theirs, x = first_state(), first_state(), draw(4, 8, seed=1)
    _, ours = step(ours, x)
    with jax.transfer_guard_device_to_host("disallow"):
        old, (_, ours) = ours, step(ours, x)
    assert old["w"].is_deleted() and ours["w"].sharding == jax.NamedSharding(mesh, P(None, "tp"))
    assert_close(ours, descend(descend(theirs, x)[1], x)[1])


def test_it_composes_with_grad_jit_and_vmap(mw):
    ring, qkv = mw.jit(causal, mesh="sp=4", attention="ring", target="xla"), draw(3, 1, 32, 2, 4)
    for transform in (
        lambda f: jax.jit(jax.grad(lambda x: jnp.sin(f(*x)).sum())),
        lambda f: lambda x: jax.vmap(f, (0, None, None))(x, x[1], x[2]),
    ):
        assert_close(transform(ring)(qkv), transform(causal)(qkv))
    step = stack_of(ATTENTIONS["by hand"], "scan")
    ours = mw.jit(step, mesh="tp=2,sp=2", attention="ring", target="xla")
    assert_close(ours(*operands(64)), step(*operands(64)))


@pytest.mark.parametrize(
    "options",
    [
        {"mesh": "sp=2", "attention": "ring"},
        {"mesh": "fsdp=2,tp=2"},
        {"mesh": "sp=2", "attention": "ulysses"},
    ],
)
def test_xla_has_the_collectives_that_explain_listed(mw, tmp_path, options):
    model = tiny_model(
        tmp_path / "llama",
        vocab_size=64,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
    )
    program = mw.compile(
        model, {"input_ids": random_tokens(2, 32)}, target="xla", grad=True, **options
    )
    listed, found = collections.Counter(), collections.Counter()
    for each in program.report["collectives"]:
        listed[each["kind"].replace("exchange", "permute")] += each["sent_bytes"]
    # No collective stands in a loop, and each is between two devices.
    sent_over_result = {"all-gather": 0.5, "all-to-all": 0.5}
    pattern = (
        r"= (.*?) (?:collective-)?(all-gather|all-to-all|reduce-scatter|all-reduce|permute)\((.*)"
    )
    for types, kind, rest in re.findall(pattern, compiled(program).as_text()):
        members = len(re.search(r"\{\{([\d,]*)", rest)[1].split(","))
        factor = (
            2 * (members - 1) / members if kind == "all-reduce" else sent_over_result.get(kind, 1)
        )
        for dtype, sizes in re.findall(r"(\w+)\[([\d,]*)\]", types):
            found[kind] += factor * BYTES[dtype] * np.prod([int(x) for x in sizes.split(",") if x])
    assert found.keys() == listed.keys()
    assert all(found[kind] <= listed[kind] for kind in found), (found, listed)


def test_xlas_own_temporary_memory_is_linear_in_the_length(mw, tmp_path):
    model = tiny_model(tmp_path / "llama", max_position_embeddings=2**16)
    programs = [
        mw.compile(model, target="xla", mesh="sp=4", grad=True, length=x) for x in (2**14, 2**16)
    ]
    short, long = (compiled(each).memory_analysis().temp_size_in_bytes for each in programs)
    assert long < 4.2 * short
    assert programs[0].report["memory_is_estimate"] and "an estimate" in str(programs[0].report)


@pytest.mark.parametrize(("arch", "call"), [("tpu", "tpu_custom_call"), ("cuda", "triton")])
def test_fused_kernels_in_the_interpreter_and_lowered(mw, arch, call):
    def loss(*qkv):
        return jnp.sin(causal(*qkv).astype(jnp.float32)).sum()

    step = jax.value_and_grad(loss, (0, 1, 2))
    qkv = [
        draw(1, 700, heads, 64, seed=x).astype(jnp.bfloat16) for x, heads in enumerate((2, 1, 1))
    ]
    ours = mw.jit(step, mesh="sp=2", attention="ring", block=128, target="xla", arch=arch)
    assert "runs its unmasked tiles in JAX's pallas.ops" in str(ours.explain(*qkv))
    wanted = step(*(each.astype(jnp.float32) for each in qkv))
    assert_close(jax.tree.map(lambda x: x.astype(jnp.float32), ours(*qkv)), wanted, 2e-2)
    assert call in jax.jit(ours).trace(*qkv).lower(lowering_platforms=(arch,)).as_text()


def test_the_module_that_compile_writes_runs_by_itself(meshwright, tmp_path):
    shape, path = (1, 32, 2, 4), tmp_path / "module.mlir"
    meshwright("compile", attention(shape, shape, "causal"), mesh="sp=4", target="xla", output=path)
    options = jax.extend.backend.get_compile_options(1, 4, np.arange(4)[None])
    backend, devices = jax.extend.backend.get_backend(), jax.devices()
    loaded = backend.compile_and_load(path.read_text(), devices, options)
    sharding = jax.NamedSharding(jax.sharding.Mesh(devices, "sp"), P(None, "sp"))
    qkv = [jax.device_put(draw(*shape, seed=x), sharding) for x in range(3)]
    (shards,) = loaded.execute_sharded(qkv).disassemble_into_single_device_arrays()
    assert_close(np.concatenate(shards, 1), np.asarray(causal(*qkv)))


@pytest.mark.long
def test_the_commands_run_on_it(meshwright, tmp_path, with_python):
    model, rows = tiny_model(tmp_path / "llama"), {"input_ids": random_tokens(2, 9)}
    assert meshwright.check(model, inputs=rows, mesh="tp=2,sp=3", target="xla")["target"] == "xla"
    for target in "xla", "cpu":
        settings = {"inputs": rows, "mesh": "sp=2", "target": target}
        meshwright("train", model, steps=2, lr=0.01, output=tmp_path / target, **settings)
        meshwright(
            "generate",
            tmp_path / target,
            max_new_tokens=6,
            outputs=tmp_path / f"{target}.out",
            **settings,
        )
    assert (tmp_path / "xla.out").read_bytes() == (tmp_path / "cpu.out").read_bytes()


def test_what_is_missing_is_named(mw, monkeypatch):
    with pytest.raises(mw.InputError, match="JAX_NUM_CPU_DEVICES=8"):
        mw.jit(causal, mesh="sp=8", target="xla")(*draw(3, 1, 32, 2, 4))
    monkeypatch.setattr(jax, "__version__", "0.4.30")
    with pytest.raises(mw.InputError, match=r"works with JAX 0\.10\.x, and this is JAX 0\.4\.30"):
        mw.jit(causal, target="xla")(*draw(3, 1, 32, 2, 4))
    monkeypatch.setenv("MESHWRIGHT_PYTHON", "/bin/true")
    with pytest.raises(mw.InputError, match="/bin/true cannot import"):
        mw.check(LAYERS, target="xla")


def test_two_processes_share_a_ring(mw, monkeypatch):
    script = """if True:
        import sys, jax, meshwright, numpy as np
        jax.config.update("jax_cpu_collectives_implementation", "gloo")
        address = sys.argv[1]
        jax.distributed.initialize(address, 2, int(sys.argv[2]), coordinator_bind_address=address)
        def causal(x):
            return jax.nn.dot_product_attention(x, x, x, is_causal=True)
        x = np.random.default_rng(0).normal(size=(1, 32, 2, 4)).astype(np.float32)
        out = meshwright.jit(causal, mesh="sp=4", attention="ring", target="xla")(x)
        assert len(out.addressable_shards) == 2
        for shard in out.addressable_shards:
            np.testing.assert_allclose(shard.data, np.asarray(causal(x))[shard.index], atol=1e-5)"""
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = [subprocess.Popen([sys.executable, "-c", script, address, x]) for x in "01"]
    try:
        assert [each.wait(120) for each in processes] == [0, 0]
    finally:
        for each in processes:
            each.kill()
