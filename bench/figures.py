"""A measured number, and whether it meets the project's target for it."""

from dataclasses import dataclass, replace

# How a value of each unit is shown: a factor and a format.
UNITS = {
    "seconds": (1.0, "{:.3f} s"),
    "moment": (1e3, "{:.2f} ms"),
    "bytes": (2.0**-20, "{:,.0f} MiB"),
    "ratio": (1.0, "{:.2f}x"),
    "share": (100.0, "{:.1f}%"),
    "rate": (1.0, "{:,.1f} /s"),
    "error": (1.0, "{:.1e}"),
}


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    def without_target(self) -> "Figure":
        return replace(self, at_least=None, at_most=None)

    def __str__(self) -> str:
        line = f"  {self.label:56}{self._show(self.value):>12}"
        if self.at_least is not None:
            line += _verdict(self.value >= self.at_least, "at least " + self._show(self.at_least))
        if self.at_most is not None:
            line += _verdict(self.value <= self.at_most, "at most " + self._show(self.at_most))
        return line

    def _show(self, value: float) -> str:
        factor, form = UNITS[self.unit]
        return form.format(factor * value)


def _verdict(met: bool, target: str) -> str:
    return f"   {'meets' if met else 'MISSES'} the target of {target}"
