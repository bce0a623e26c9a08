"""Puts the tilings that a sweep measured into the table of its architecture."""

import argparse
import json
from pathlib import Path

from bench.gpu.candidates import Entry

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


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check adopt", description=__doc__)
    parser.add_argument("results", type=Path, help="the folder with sweep.json and tilings.json")
    shipped = Path(__file__).parents[2] / "codegen" / "cuda" / "tilings"
    parser.add_argument("--tables", type=Path, default=shipped, help="default: the shipped ones")
    options = parser.parse_args()
    record, measured = options.results / "sweep.json", options.results / "tilings.json"
    if not record.exists():
        parser.error(f"{record} is missing: run the sweep first")
    sweep = json.loads(record.read_text())
    if sweep["gpu"].startswith("Simulated"):
        parser.error("the sweep ran on the simulator, whose times mean nothing")
    if not measured.exists():
        print("no tiling was faster than the shipped ones")
        return
    path = options.tables / f"{sweep['arch']}.json"
    table = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(format_table(with_entries(table, json.loads(measured.read_text()))))
    print(f"{path} has the tilings that were measured on {sweep['gpu']}; build again to use them")


if __name__ == "__main__":
    main()
