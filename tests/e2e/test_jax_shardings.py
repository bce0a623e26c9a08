"""Each sharding annotation of StableHLO is honoured, or else reported in a note."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from jax_programs import normal

MESH = 'sdy.mesh @mesh = <["x"=4, "y"=2]>'


def program(first="", second="", header=MESH, between="", module=""):
    """Adds two matrices, with these attributes."""
    return f"""
      module attributes {{{module}}} {{
        {header}
        func.func @main(%a: tensor<24x24xf32> {{{first}}}, %b: tensor<24x24xf32> {{{second}}})
            -> tensor<24x24xf32> {{
          {between}
          %sum = stablehlo.add {"%c" if "%c =" in between else "%a"}, %b : tensor<24x24xf32>
          return %sum : tensor<24x24xf32>
        }}
      }}"""


def shardy(text):
    return f"sdy.sharding = #sdy.sharding<{text}>"


def gspmd(text):
    return f'mhlo.sharding = "{{{text}}}"'


def frontend(key, text, escapes=1):
    for _ in range(escapes):
        text = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'mhlo.frontend_attributes = {{xla.sdy.{key} = "{text}"}}'


def custom_call(target, attributes):
    types = "(tensor<24x24xf32>) -> tensor<24x24xf32>"
    return f"%c = stablehlo.custom_call @{target}(%a) {{{attributes}}} : {types}"


ROWS = '<@mesh, [{"x"}, {}]>'
MESHES = '{mesh = #sdy.mesh<["x"=4, "y"=2]>}'
PER_VALUE = f"#sdy.sharding_per_value<[{ROWS}]>"

# A program, and what its import must say.
HONOURED = {
    "inline mesh": (
        program(shardy('mesh<["x"=4, "y"=2]>, [{"x"}, {}]'), header=""),
        ["mw.mesh [x = 4, y = 2]", "<[x], []>"],
    ),
    "second mesh": (
        program(shardy('mesh<["a"=2, "b"=4]>, [{"b"}, {"a"}]')),
        ["<[x:(2)2, y], [x:(1)2]>"],
    ),
    "second device order": (
        program(
            shardy('mesh<["y"=2, "x"=4], device_ids=[0, 2, 4, 6, 1, 3, 5, 7]>, [{"x"}, {"y"}]')
        ),
        ["<[x], [y]>"],
    ),
    **{
        f"frontend attributes, escaped {escapes} times": (
            program(
                frontend("sharding", f"#sdy.sharding{ROWS}", escapes),
                header="",
                module=frontend("meshes", MESHES, escapes),
            ),
            ["mw.mesh [x = 4, y = 2]", "<[x], []>"],
        )
        for escapes in (1, 2)
    },
    **{
        target: (
            program(
                header="",
                between=custom_call(target, frontend("sharding", PER_VALUE)),
                module=frontend("meshes", MESHES),
            ),
            ["to <[x], []>"],
        )
        for target in ("Sharding", "xla.sdy.FuncResultSharding")
    },
    "named computation": (
        program(
            between=f"""%c = sdy.named_computation<"f">(%a) in_shardings=[{ROWS}]
                out_shardings=[<@mesh, [{{}}, {{"y"}}]>] (%x: tensor<24x24xf32>) {{
                  sdy.return %x : tensor<24x24xf32>
                }} : (tensor<24x24xf32>) -> tensor<24x24xf32>"""
        ),
        ["to <[x], []>", "to <[], [y]>"],
    ),
    "replicated": (
        program(shardy('@mesh, [{"x", ?}, {?}], replicated={"y"}')),
        ["mw.sharding = #mw.sharding<[x], []>"],
    ),
    "transposed iota": (
        program(gspmd("devices=[1,2,4]<=[4,2]T(1,0) last_tile_dim_replicate"), header=""),
        ["mw.mesh [axis0 = 4, axis1 = 2]", "<[], [axis1]>"],
    ),
    "replicas in any order": (
        program(gspmd("devices=[2,1,4]3,0,2,1,7,5,4,6 last_tile_dims={replicated}"), header=""),
        ["mw.mesh [axis0 = 2, axis1 = 4]", "<[axis0], []>"],
    ),
    "unspecified dimensions": (
        program(
            header="",
            between=custom_call(
                "Sharding",
                gspmd("devices=[4,1]<=[4]") + ', backend_config = "unspecified_dims=[1]"',
            ),
        ),
        ["to <[axis0], []>", "mw.open = array<i64: 1>"],
    ),
}


@pytest.mark.parametrize("name", HONOURED)
def test_honoured(meshwright, name):
    text, expected = HONOURED[name]
    imported = meshwright("import", text)
    assert [words for words in expected if words not in imported.stdout] == []
    assert imported.stderr == ""


# A program, and words of its note.
REPORTED = {
    "priority": (program(shardy('@mesh, [{"x"}p1, {}]')), "priority"),
    "replicated, with axes to spare": (
        program(shardy('@mesh, [{?}, {?}], replicated={"y"}')),
        "'replicated'",
    ),
    "unreduced argument": (program(shardy('@mesh, [{"x"}, {}], unreduced={"y"}')), "'unreduced'"),
    "device ids": (
        program(
            shardy('@mesh, [{"x"}, {}]'),
            header='sdy.mesh @mesh = <["x"=4], device_ids=[2, 0, 3, 1]>',
        ),
        "device_ids",
    ),
    "two device orders": (
        program(gspmd("devices=[4,1]0,1,2,3"), gspmd("devices=[4,1]0,1,3,2"), header=""),
        "taken as <[axis0], []>",
    ),
    "two meshes that cross": (
        program(gspmd("devices=[2,3]<=[6]"), gspmd("devices=[3,2]<=[6]"), header=""),
        "taken as <[axis1], [axis0]>",
    ),
    "maximal": (program(shardy('@mesh, [{"x"}, {}]'), gspmd("maximal device=1")), "maximal"),
    "manual": (program(gspmd("manual")), "'manual'"),
    "group": (
        program(between="sdy.sharding_group %a group_id=0 : tensor<24x24xf32>"),
        "sharding group",
    ),
    "group in GSPMD": (program(gspmd("unknown shard_as 0")), "sharding group"),
    "propagation barrier": (
        program(
            between="%c = sdy.propagation_barrier %a allowed_direction=NONE : tensor<24x24xf32>"
        ),
        "propagation barrier",
    ),
    "host memory": (program('mhlo.memory_kind = "pinned_host"'), "mhlo.memory_kind"),
    "unknown attribute": (program(frontend("something_new", "1")), "xla.sdy.something_new"),
}


@pytest.mark.parametrize("name", REPORTED)
def test_reported(meshwright, name):
    text, words = REPORTED[name]
    assert sum(words in note for note in meshwright.explain(text)["notes"]) == 1


def test_shardings_from_one_permuted_mesh_need_no_transfer(meshwright):
    """The first has the mesh's rows, and the second its rows and its columns."""
    rows = gspmd("devices=[4,1,2]0,5,1,3,6,7,2,4 last_tile_dim_replicate")
    text = program(rows, gspmd("devices=[4,2]5,0,3,1,6,7,4,2"), header="")
    a = np.arange(24 * 24, dtype=np.float32).reshape(24, 24)
    got = meshwright.run(text, inputs={"arg0": a, "arg1": a.T})
    np.testing.assert_array_equal(got["result0"], a + a.T)
    assert (got.stats["devices"], got.stats["sent_bytes_per_device"]) == (8, 0)
    assert ["renumbered" in note for note in got.stats["notes"]] == [True]


def test_an_unreduced_sum_is_reduced_once(same):
    def accumulate(xs):
        def step(total, x):
            return total + jnp.einsum("bi,bj->ij", x, x, out_sharding=partial), None

        partial = P(unreduced={"x"})
        zeros = jax.reshard(jnp.zeros((16, 16)), partial)
        return jax.reshard(jax.lax.scan(step, zeros, xs)[0], P())

    xs = normal(8, 4, 16)
    with jax.set_mesh(jax.make_mesh((2,), ("x",), axis_types=(jax.sharding.AxisType.Explicit,))):
        text = jax.jit(accumulate).lower(jax.device_put(xs, P(None, "x"))).as_text()
    stats = same(lambda xs: jnp.einsum("nbi,nbj->ij", xs, xs), xs, text=text)
    assert stats["sent_bytes_per_device"] == 16 * 16 * 4
    assert any("'unreduced'" in note for note in stats["notes"])


@pytest.mark.parametrize(
    "text, message",
    [
        (program(gspmd("devices=[2,2]0,1,1,3")), "distinct ids"),
        (program(gspmd("devices=[2,2")), "cannot read the sharding"),
        (program(gspmd("devices=[8]<=[8]")), "1 dimensions stands on a tensor of 2"),
        (program(frontend("sharding", "#sdy.sharding<@mesh, [")), "cannot read the annotation"),
        (program(shardy('@mesh, [{"x"}, {}], replicated={"x"}')), "used twice"),
        (program(shardy('@other, [{"x"}, {}]')), "no mesh @other"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_malformed_sharding_is_refused(meshwright, text, message):
    meshwright.fails("explain", text, match=message)
