"""Runs the chosen cases, and prints their figures as they come."""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from bench.cases import CASES, SLOW
from bench.figures import Figure
from bench.machine import measure_machine
from bench.peers import PEERS
from bench.process import Failure
from bench.session import Session

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run [--python PATH]",
        description="Runs Meshwright and its peers side by side, and prints ratios.",
        epilog="cases:\n" + "\n".join(f"  {name:20}{run.__doc__}" for name, run in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"default: all but {', '.join(SLOW)}")
    add("--quick", action="store_true", help="short inputs, to see that all works: no verdicts")
    add("--peers", default=",".join(PEERS), metavar="A,B", help="or none (default: %(default)s)")
    add("--repeat", type=int, metavar="N", help="timed executions (default 3, or 1 with --quick)")
    add(
        "--rounds",
        "--turns",
        type=int,
        default=1,
        metavar="N",
        help="for each contender, on a busy machine",
    )
    add("--threads", type=int, metavar="N", help="for every contender (default: all cores)")
    add("--model", default=SMOLLM2, help="a Llama's folder or hub name (default: %(default)s)")
    add("--flags", default="", help="more options for meshwright, as in --flags='--block 512'")
    add("--json", type=Path, metavar="FILE", help="also write the figures there")
    options = parser.parse_args()

    options.peers = [] if options.peers == "none" else options.peers.split(",")
    for what, asked, known in [
        ("case", options.cases, [*CASES]),
        ("peer", options.peers, [*PEERS]),
    ]:
        for name in set(asked) - set(known):
            parser.error(f"'{name}' is not a {what}; expected one of {', '.join(known)}")
    for name in "repeat", "rounds", "threads":
        if (count := getattr(options, name)) is not None and count < 1:
            parser.error(f"--{name} must be at least 1")
    return options


def run_case(name: str, session: Session) -> list[Figure]:
    print(f"\n{name}: {CASES[name].__doc__}", flush=True)
    figures = []
    for figure in CASES[name](session):
        figures.append(figure.without_target() if session.quick else figure)
        print(figures[-1], flush=True)
    return figures


def main() -> int:
    options = parse_options()
    threads = options.threads or len(os.sched_getaffinity(0))
    results, failed = {}, False
    with tempfile.TemporaryDirectory(prefix="meshwright-bench-") as scratch:
        os.environ["MESHWRIGHT_CACHE"] = scratch
        machine = measure_machine(Path(scratch), threads)
        print(machine)
        if options.quick:
            print("With --quick the inputs are far shorter than the cases say.")
        session = Session(
            program=Path(os.environ["MESHWRIGHT_BIN"]) / "meshwright",
            flags=options.flags.split(),
            peers=options.peers,
            model=options.model,
            machine=machine,
            scratch=Path(scratch),
            repeat=options.repeat or (1 if options.quick else 3),
            rounds=options.rounds,
            quick=options.quick,
        )
        for name in options.cases or [name for name in CASES if name not in SLOW]:
            try:
                results[name] = [asdict(figure) for figure in run_case(name, session)]
            except Failure as failure:
                print(f"bench/run: {name} failed: {failure}", file=sys.stderr)
                failed = True
    if options.json:
        summary = {"machine": asdict(machine), "quick": options.quick, "cases": results}
        options.json.write_text(json.dumps(summary, indent=2) + "\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
