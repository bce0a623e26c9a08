"""A mixture of experts: Granite 3.1, with 1.3B weights of which a token meets 0.4B."""

from collections.abc import Iterator
from dataclasses import replace

from bench.cases.models import NEW_TOKENS, best_rate
from bench.figures import Figure
from bench.machine import measure_machine
from bench.peers import llama_cpp
from bench.session import Session, Targets
from bench.workloads import LanguageModel

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"


def experts_forward(session: Session) -> Iterator[Figure]:
    """Granite's experts: all logits of 2,048 tokens, f32"""
    folder = replace(session, model=GRANITE).model_folder()
    yield from session.race(LanguageModel(folder, session.tokens(2048)), targets=Targets(1.3, 0.7))


def experts_gradient(session: Session) -> Iterator[Figure]:
    """Granite's experts: loss and gradients of 2,048 tokens, f32"""
    folder = replace(session, model=GRANITE).model_folder()
    workload = LanguageModel(folder, session.tokens(2048), "grad")
    yield from session.race(workload, targets=Targets(1.5))


def experts_decoding(session: Session) -> Iterator[Figure]:
    """Granite's experts: tokens a second in f32, batch 1, with 128 cached"""
    session = replace(session, model=GRANITE)
    cached, threads = session.tokens(128), session.machine.threads
    rate = best_rate(session, cached)
    yield Figure("decoding", rate, "rate")
    machines = session.machine, measure_machine(session.scratch, threads)
    read = 4 * rate * LanguageModel(session.model_folder(), cached).matrix_weights()
    share = read / max(machine.bandwidth for machine in machines)
    yield Figure("  share of the bandwidth", share, "share", at_least=0.8)
    if "llama.cpp" in session.peers:
        gguf = session.scratch / "model.gguf"
        llama_cpp.write_gguf(session.model_folder(), "f32", gguf)
        theirs = llama_cpp.rate(gguf, cached, NEW_TOKENS, threads, session.repeat)
        yield Figure("  speed over llama.cpp's", rate / theirs, "ratio", at_least=1)


CASES = [experts_forward, experts_gradient, experts_decoding]
