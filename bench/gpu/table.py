"""Takes a GPU's results into the project: the best tilings, and the instruction probes' fixture."""

import argparse
import json
import shutil
from pathlib import Path

from bench.gpu.candidates import Entry
from bench.gpu.instructions import FIXTURE

Table = dict[str, list[Entry]]


def with_entries(table: Table, newer: Table) -> Table:
    """A newer entry replaces the one for the same pass and the same heads."""
    merged = {}
    for name in table | newer:
        entries = [*table.get(name, []), *newer.get(name, [])]
        latest = {(entry["head"], entry.get("code", False)): entry for entry in entries}
        merged[name] = [latest[key] for key in sorted(latest)]
    return merged


def format_table(table: Table) -> str:
    """JSON, with a line for each entry."""
    passes = [
        f'  "{name}": [\n' + ",\n".join(f"    {json.dumps(entry)}" for entry in entries) + "\n  ]"
        for name, entries in table.items()
    ]
    return "{\n" + ",\n".join(passes) + "\n}\n"


def adopt_tilings(results: Path, tables: Path) -> None:
    sweep, measured = json.loads((results / "sweep.json").read_text()), results / "tilings.json"
    if not measured.exists():
        print("no tiling was faster than the shipped ones")
        return
    path = tables / f"{sweep['arch']}.json"
    table = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(format_table(with_entries(table, json.loads(measured.read_text()))))
    print(f"{path} has the tilings that were measured on {sweep['gpu']}; build again to use them")


def adopt_fixture(recorded: Path, fixtures: Path) -> None:
    gpu = json.loads(recorded.read_text())["gpu"]
    fixtures.mkdir(exist_ok=True)
    path = shutil.copy(recorded, fixtures / f"{'-'.join(gpu.lower().split())}.json")
    print(f"the tests now hold the PTX interpreter to {path}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check adopt", description=__doc__)
    parser.add_argument("results", type=Path, help="the folder that the stages wrote")
    root = Path(__file__).parents[2]
    parser.add_argument("--tables", type=Path, default=root / "codegen" / "cuda" / "tilings")
    parser.add_argument("--fixtures", type=Path, default=root / "tests" / "e2e" / "ptx-fixtures")
    options = parser.parse_args()
    sweep, fixture = options.results / "sweep.json", options.results / FIXTURE
    records = [path for path in (sweep, fixture) if path.exists()]
    if not records:
        parser.error(f"{sweep} is missing: run the sweep first")
    if any(json.loads(path.read_text())["gpu"].startswith("Simulated") for path in records):
        parser.error("the stages ran on the simulator, whose times and results prove nothing")
    if sweep.exists():
        adopt_tilings(options.results, options.tables)
    if fixture.exists():
        adopt_fixture(fixture, options.fixtures)


if __name__ == "__main__":
    main()
