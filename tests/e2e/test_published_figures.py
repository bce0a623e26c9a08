"""Tables from papers, from compiled programs. Megatron's counts are in test_budget.py."""

import pytest
from attention_programs import attention
from configs import LLAMA_2_7B, llama
from tiny_models import write_folder

# Pope et al., arXiv 2211.05102: one feed-forward layer on a 4 x 4 x 4 torus.
T, E, F, X, Y, Z = 4096, 18432, 73728, 4, 4, 4
CHIPS = X * Y * Z


def feed_forward(tokens, hidden, first, second, gathered=False):
    whole = ["[], [z]", "[z], []"] if gathered else [first, second]
    return f"""mw.mesh [x = {X}, y = {Y}, z = {Z}]
    !t = tensor<{T}x{E}xbf16>
    !h = tensor<{T}x{F}xbf16>
    !a = tensor<{E}x{F}xbf16>
    !b = tensor<{F}x{E}xbf16>
    func.func @main(%t: !t {{mw.sharding = #mw.sharding<{tokens}>}},
                    %a: !a {{mw.sharding = #mw.sharding<{first}>}},
                    %b: !b {{mw.sharding = #mw.sharding<{second}>}}) -> !t {{
      %up = mw.constrain %a to <{whole[0]}> : !a
      %down = mw.constrain %b to <{whole[1]}> : !b
      %wide = mw.einsum "te,ef->tf" %t, %up : !t, !a -> !h
      %placed = mw.constrain %wide to <{hidden}> : !h
      %bent = math.tanh %placed : !h
      %narrow = mw.einsum "tf,fe->te" %bent, %down : !h, !b -> !t
      %y = mw.constrain %narrow to <{tokens}> : !t
      return %y : !t
    }}"""


@pytest.mark.parametrize(
    ("shardings", "volume"),
    [
        (["[], [x, y, z]", "[], [x, y, z]", "[], [x, y, z]", "[x, y, z], []"], 2 * T * E),
        (
            ["[], [x, y, z]", "[], [y, z, x]", "[x], [y, z]", "[y, z], [x]"],
            2 * T * (E / X + F / (Y * Z)),
        ),
        (
            ["[x, y], [z]", "[x, y], [z]", "[x, y], [z]", "[z], [x, y]", True],
            2 * E * F * X * Y / CHIPS + 2 * T * E / (X * Y),
        ),
    ],
    ids=["1d", "2d", "weight-gathered"],
)
def test_popes_volumes(meshwright, shardings, volume):
    """The paper counts a collective's whole buffer, without the factor (k - 1) / k."""
    report = meshwright.explain(feed_forward(*shardings))
    elements = 0
    for each in report["collectives"]:
        members = 4 ** len(each["axes"])
        elements += each["sent_bytes"] / 2 * members / (members - 1)
    assert elements == pytest.approx(volume, rel=0.01)


@pytest.mark.parametrize(
    ("kv_heads", "size", "rules", "longest"),
    [
        (64, 128, "heads=tp,kv_heads=tp", {128: 1320, 512: 330}),
        (1, 256, "heads=tp", {128: 660, 512: 165}),
        (1, 256, "heads=tp,cache_batch=tp", {128: 43000, 512: 10700}),
    ],
)
def test_popes_longest_contexts(meshwright, kv_heads, size, rules, longest):
    palm = llama(118, E, F, 64, kv_heads, 256000, 2048) | {"head_dim": size}
    model = write_folder(meshwright.path(), palm)
    for batch, length in longest.items():
        options = {"mode": "decode", "mesh": "tp=64", "batch": batch, "length": length}
        cache = meshwright.explain(model, rules=rules, **options)["memory"]["kv_cache"]
        assert cache == pytest.approx(0.3 * 32 * 2**30, rel=0.015)


@pytest.mark.parametrize(
    ("name", "link", "smallest"),
    [
        ("a100-80g", None, 1000),
        ("a100-80g", 12.5, 24500),
        ("tpu-v3", None, 1100),
        ("tpu-v4", None, 1000),
        ("tpu-v5e", None, 1100),
    ],
)
def test_ring_attentions_smallest_block(meshwright, name, link, smallest):
    """arXiv 2310.01889 takes the peak rates. Its figures have two digits, hence the margin."""
    machine = meshwright.machine(name)
    machine |= {"attention_efficiency": 1, "launch_microseconds": 0, "memory_gb_per_second": 1e6}
    machine["within_host"]["latency_microseconds"] = 0
    if link:
        machine["within_host"]["gb_per_second"] = link
    path = meshwright.save_json(machine)

    def exposed(block):
        shape = (1, 8 * int(block), 32, 128)
        options = {"mesh": "sp=8", "attention": "ring", "machine": path}
        estimate = meshwright.explain(attention(shape, shape, dtype="bf16"), **options)["estimate"]
        return estimate["exposed_seconds"] / estimate["communication_seconds"]

    assert exposed(1.06 * smallest) < 0.001 < exposed(0.94 * smallest)


def test_a_ring_has_the_context_of_blockwise_attention_on_each_device(meshwright):
    """As in the paper: the weights are spread over 8 devices, and lengths are powers of two."""
    model = write_folder(meshwright.path(), LLAMA_2_7B)
    rules = "length=sp,batch=fsdp,embed=fsdp+sp"
    options = {"machine": "a100-80g", "mode": "train", "remat": "full", "rules": rules}

    def longest(mesh, batch, form):
        found = meshwright.plan(
            model, mesh=mesh, batch=batch, attention=form, max="length", **options
        )
        return 2 ** (found["max_length"].bit_length() - 1)

    standard, blockwise = (longest("fsdp=8", 8, form) for form in ("standard", "blockwise"))
    assert 8 * standard < blockwise
    assert longest("sp=8", 1, "ring") == 8 * blockwise
