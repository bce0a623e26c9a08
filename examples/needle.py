#!/usr/bin/env python3
"""A needle in a haystack: hides a number at several depths of texts of several lengths, asks the
model for it, and draws which it found. It needs only the standard library.

    examples/needle.py HuggingFaceTB/SmolLM2-135M-Instruct --lengths 512,2048 -- --mesh sp=2
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

FILLER = (
    "The grass is green. The sky is blue. The sun is yellow. Here we go. There and back again. "
)
NEEDLE = "The secret number is {}. Remember it. "
QUESTION = "\nWhat is the secret number? The secret number is"

Found = dict[tuple[int, int], bool]
"""By length in tokens, and depth in percent."""


def ask(options: argparse.Namespace, command: str, texts: list[str], *flags: str) -> list[str]:
    """The lines of JSON that a command prints for these prompts."""
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps(text) + "\n" for text in texts)
        file.flush()
        words = [options.program, command, options.model, "--prompt-file", file.name, *flags]
        done = subprocess.run(words, stdout=subprocess.PIPE, encoding="utf-8")
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout.split("\n")[:-1]


def search(options: argparse.Namespace, flags: list[str]) -> Found:
    filler, frame = (
        len(json.loads(line)["tokens"])
        for line in ask(options, "tokenize", [FILLER * 10, NEEDLE.format(99999) + QUESTION])
    )
    dice, found = random.Random(0), {}
    for length in options.lengths:
        copies = max(10 * (length - frame) // filler, 0)
        secrets = [str(dice.randrange(10000, 100000)) for _ in options.depths]
        prompts = []
        for depth, secret in zip(options.depths, secrets, strict=True):
            before = copies * depth // 100
            hay = FILLER * before + NEEDLE.format(secret) + FILLER * (copies - before)
            prompts.append(hay + QUESTION)
        answers = ask(options, "generate", prompts, "--json", "--max-new-tokens", "8", *flags)
        for depth, secret, answer in zip(options.depths, secrets, answers, strict=True):
            found[length, depth] = secret in json.loads(answer)["text"]
    return found


def tabulate(found: Found, lengths: list[int], depths: list[int]) -> str:
    rows = [["depth", *map(str, lengths)]]
    rows += [[f"{y}%", *("found" if found[x, y] else "-" for x in lengths)] for y in depths]
    return "\n".join("".join(f"{cell:>9}" for cell in row) for row in rows)


def draw(found: Found, lengths: list[int], depths: list[int]) -> str:
    def text(column: int, row: int, words: object) -> str:
        return f'<text x="{80 * column + 40}" y="{30 * row + 20}">{words}</text>'

    parts = [text(0, 0, "depth")]
    parts += [text(column, 0, length) for column, length in enumerate(lengths, 1)]
    for row, depth in enumerate(depths, 1):
        parts.append(text(0, row, f"{depth}%"))
        for column, length in enumerate(lengths, 1):
            colour, word = ("#8cd0a4", "found") if found[length, depth] else ("#f0a090", "missed")
            parts.append(
                f'<rect x="{80 * column}" y="{30 * row}" width="78" height="28" fill="{colour}"/>'
            )
            parts.append(text(column, row, word))
    size = f'width="{80 * len(lengths) + 80}" height="{30 * len(depths) + 30}"'
    style = 'font-family="sans-serif" font-size="13" text-anchor="middle" style="background:white"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(parts)}</svg>\n'


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Options after -- go to `meshwright generate`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("model")
    parser.add_argument("--lengths", type=numbers, default="256,1024,4096", help="in tokens")
    parser.add_argument("--depths", type=numbers, default="0,25,50,75,100", help="in percent")
    parser.add_argument("--svg", type=Path, default="needle.svg", help="default: %(default)s")
    parser.add_argument("--program", default=Path(__file__).parents[1] / "build/bin/meshwright")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:split])
    if not all(0 <= depth <= 100 for depth in options.depths):
        parser.error("a depth is from 0 to 100")

    found = search(options, words[split + 1 :])
    print(tabulate(found, options.lengths, options.depths))
    options.svg.write_text(draw(found, options.lengths, options.depths))


if __name__ == "__main__":
    main()
