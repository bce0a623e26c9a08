"""Which cases each stage takes, at the full size for a GPU and at a small one for the simulator."""

from dataclasses import dataclass, replace

from bench.gpu.candidates import TilingSweep, sweeps
from bench.gpu.cases import AttentionCase, Case, Llama, ModelCase


@dataclass(frozen=True)
class Variant:
    """A case with flags for the GPU. One executable for the CPU serves all variants of a case."""

    case: Case
    flags: str = ""

    @property
    def name(self) -> str:
        words = [word for word in self.flags.split() if not word.startswith("--")]
        return "-".join([self.case.name, *words])


@dataclass(frozen=True)
class Suite:
    checked: list[Variant]
    #: Is run again by two processes, which makes NCCL do its collectives. It has two devices.
    across_processes: Variant
    timed: list[Variant]
    sweeps: list[TilingSweep]

    @property
    def variants(self) -> list[Variant]:
        return [*self.checked, *self.timed]


def _full(arch: str) -> Suite:
    tiny = Llama("tiny", 2, 128, 200, heads=4, kv_heads=2, head_size=64, vocabulary=250)
    # The layers of Llama-3.2-1B with heads of 128, and so few that the CPU can check a step.
    large = Llama("large", 4, 2048, 8192, heads=16, kv_heads=8, head_size=128, vocabulary=32000)
    ragged = AttentionCase(333, 700, heads=6, kv_heads=2, head_size=128, grad=True)
    square = AttentionCase(512, 512, heads=4, kv_heads=2, head_size=64, dtype="f16", grad=True)
    long = AttentionCase(16384, 16384, heads=16, kv_heads=16, head_size=128)
    grad = ModelCase(tiny, "grad", batch=2, length=150, dtype="f16")
    training = Variant(ModelCase(tiny, "train", 2, 150, repeat=3), "--mesh fsdp=2")
    checked = [
        Variant(ragged),
        Variant(replace(ragged, head_size=80, dtype="f16", softcap=5.0)),
        Variant(replace(ragged, head_size=256)),
        Variant(AttentionCase(1, 3000, heads=8, kv_heads=2, head_size=128, batch=2)),
        Variant(square, "--mesh sp=4 --attention ring"),
        Variant(square, "--mesh sp=2 --attention ulysses"),
        Variant(ModelCase(tiny, "forward", 2, 150, "f32"), "--mesh sp=4 --attention split-kv"),
        Variant(grad, "--mesh fsdp=2,tp=2"),
        Variant(replace(grad, dtype="f32"), "--mesh fsdp=2,tp=2 --collectives ordered"),
        training,
        Variant(ModelCase(tiny, "decode", 2, 1024), "--mesh tp=2,sp=2"),
    ]
    timed: list[Case] = [
        long,
        replace(long, grad=True),
        AttentionCase(1, 8192, heads=32, kv_heads=8, head_size=128, batch=8),
        ModelCase(large, "decode", batch=8, length=4096),
        ModelCase(large, "train", batch=1, length=8192, repeat=1),
    ]
    return Suite(checked, training, [*map(Variant, timed)], sweeps(arch))


def _small(arch: str) -> Suite:
    tiny = Llama("tiny", 1, 32, 48, heads=2, kv_heads=1, head_size=16, vocabulary=50)
    attention = AttentionCase(40, 40, heads=2, kv_heads=1, head_size=16)
    training = Variant(ModelCase(tiny, "train", 2, 12, repeat=3), "--mesh fsdp=2")
    timed: list[Case] = [replace(attention, grad=True), ModelCase(tiny, "decode", 1, 32)]
    tilings = [
        {"rows": 32, "keys": keys, "warps": 2, "stages": 2, "blocks": 1} for keys in (16, 32)
    ]
    sweep = TilingSweep("forward", attention, tilings)
    if arch == "sm_90":
        wide = AttentionCase(130, 130, heads=1, kv_heads=1, head_size=64)
        sweep = TilingSweep("hopper-forward", wide, [{"keys": 32, "stages": 2}])
    return Suite([training], training, [*map(Variant, timed)], [sweep])


SUITES = {"full": _full, "small": _small}
