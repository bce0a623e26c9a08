"""Published models give the text of transformers, and their tokenizers its tokens."""

import pytest
from tiny_tokenizers import awkward_texts, read_lines, write_lines

pytestmark = pytest.mark.peers

PROMPTS = ["The capital of France is", "Once upon a time, in a village by the sea, there"]


@pytest.fixture(
    scope="module",
    params=[
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "EleutherAI/pythia-70m",
    ],
)
def published(request):
    """A model's name, its tokenizer, and the 32 tokens that follow each prompt in f32."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(request.param, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(request.param)
    rows = []
    for prompt in PROMPTS:
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        rows.append(
            model.generate(ids, max_new_tokens=32, do_sample=False)[0, ids.shape[1] :].tolist()
        )
    return request.param, tokenizer, rows


@pytest.mark.parametrize("mesh", [None, "tp=2", "!1,1,2,2"])
def test_the_greedy_text_is_that_of_transformers(meshwright, published, mesh):
    name, tokenizer, expected = published
    done = meshwright("generate", name, prompt=PROMPTS, max_new_tokens=32, dtype="f32", mesh=mesh)
    rows = read_lines(done.stdout)
    assert [row["tokens"] for row in rows] == expected
    assert [row["text"] for row in rows] == tokenizer.batch_decode(
        expected, skip_special_tokens=True
    )


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_narrow_types_give_sensible_text(meshwright, published, dtype):
    options = {"max_new_tokens": 8, "dtype": dtype, "mesh": "!1,1,2,2"}
    done = meshwright("generate", published[0], prompt="1, 2, 3, 4, 5, 6,", **options)
    assert done.stdout.startswith(" 7, 8")


def test_the_tokenizer_agrees_with_the_library(meshwright, published, tmp_path):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    name, tokenizer, _ = published
    library = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    texts = awkward_texts(10000, tokenizer.all_special_tokens)
    done = meshwright("tokenize", name, prompt_file=write_lines(tmp_path / "texts.jsonl", texts))
    for text, line in zip(texts, read_lines(done.stdout), strict=True):
        assert line["tokens"] == library.encode(text).ids, ascii(text)
