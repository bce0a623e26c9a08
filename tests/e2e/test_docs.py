"""The manual's commands, IR and Python run, with tiny models under the real ones' names."""

import os
import re
import subprocess
import sys

import pytest
from command import ROOT, write_tensors
from tiny_chat import chat_model
from tiny_models import random_tokens, tiny_model
from tiny_tokenizers import train_tokenizer

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.stem)


@pytest.fixture
def desk(tmp_path, programs, monkeypatch, with_python):
    """A folder with all that the manual takes for granted."""
    tokenizer = train_tokenizer("gpt2", size=300)
    gpt2 = tmp_path / "openai-community/gpt2"
    tiny_model(gpt2, "gpt2", vocab_size=tokenizer.get_vocab_size())
    tokenizer.save(str(gpt2 / "tokenizer.json"))
    chat_model(tmp_path / SMOLLM2)
    tiny_model(tmp_path / "ibm-granite/granite-3.1-1b-a400m-instruct", "granitemoe")
    for name in "ids", "rows":
        write_tensors(tmp_path / f"{name}.safetensors", {"input_ids": random_tokens(8, 8)})
    for folder in "examples", "scripts":
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.setenv("MESHWRIGHT_BUILD", str(programs.parent))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("PYTHONPATH", str(programs.parent / "python"))


@pages_with("sh")
def test_its_commands_run(page, desk, programs):
    script = "".join(blocks(page, "sh")).replace("mpirun", "scripts/mpirun")
    if "--target cuda" in script and not (programs.parent / "tests" / "simulated-cuda").exists():
        pytest.skip("this build has no CUDA back end")
    subprocess.run(["bash", "-exc", script], check=True)


@pages_with("python")
def test_its_python_runs(page, desk):
    subprocess.run([sys.executable, "-c", "".join(blocks(page, "python"))], check=True)


@pages_with("mlir")
def test_its_ir_passes_the_check(page, meshwright):
    for program in blocks(page, "mlir"):
        assert meshwright.check(program)["passed"]


def slug(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [slug(each) for each in headings], page.name


def test_the_reference_is_current():
    subprocess.run([ROOT / "scripts" / "reference", "--check"], check=True)


def test_help_groups_the_flags_and_lists_only_those_that_apply(meshwright):
    generate, train = (
        subprocess.check_output([meshwright.program, name, "--help"], text=True)
        for name in ("generate", "train")
    )
    assert (
        generate.index("--chat") < generate.index("\nSharding:\n") < generate.index("--mesh MESH")
    )
    assert not re.search("--grad|--remat|--lora", generate)
    assert "--remat" in train and "--lora-rank" in train


def test_each_commands_help_has_an_example_and_the_manual_has_the_command(meshwright):
    def help_of(*words):
        return subprocess.check_output([meshwright.program, *words, "--help"], text=True)

    commands = re.findall(r"^  (\w+)  ", help_of().partition("Subcommands:")[2], re.MULTILINE)
    assert len(commands) > 8
    for command in commands:
        assert f"Example:\n  meshwright {command} " in help_of(command)
        assert f"`{command}`" in (ROOT / "docs" / "command-line.md").read_text()
