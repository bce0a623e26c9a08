"""The fixtures and options of the end-to-end tests, which use the built programs as a user does."""

import os
import signal
import sys
from pathlib import Path

import pytest
from command import ROOT, SIMULATE, Meshwright
from tiny_models import tiny_model

# JAX reads these when it starts. Its programs are tiny here, so optimising them does not pay.
os.environ["XLA_FLAGS"] = (
    "--xla_force_host_platform_device_count=4 --xla_backend_optimization_level=0"
)
os.environ["JAX_PLATFORMS"] = "cpu"
# A shell's background jobs start with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--peers", action="store_true", help="also run the tests marked `peers`")
    parser.addoption("--long", action="store_true", help="also run the tests marked `long`")


def pytest_configure(config):
    config.addinivalue_line("markers", "peers: needs torch, transformers, jax or a download")
    config.addinivalue_line("markers", "long: takes about 20 seconds or more")


def pytest_runtest_setup(item):
    if item.get_closest_marker("peers") and not item.config.getoption("--peers"):
        pytest.skip("opt-in: run `pytest --peers` with a Python that has the peers' packages")
    if item.get_closest_marker("long") and not item.config.getoption("--long"):
        pytest.skip("opt-in: run `pytest --long`")


@pytest.fixture(scope="session")
def programs():
    """The folder of the built programs."""
    return Path(os.environ.get("MESHWRIGHT_BIN", ROOT / "build" / "bin"))


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Each test starts with an empty cache of compiled programs."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("MESHWRIGHT_CACHE", str(folder))
    return folder


@pytest.fixture
def meshwright(programs, tmp_path):
    return Meshwright(programs / "meshwright", tmp_path)


@pytest.fixture
def cuda_toolkit(programs, monkeypatch):
    """Skips the test in a build without CUDA, and otherwise lets scripts find the simulator."""
    if not (programs.parent / "tests" / "simulated-cuda" / "libcuda.so.1").exists():
        pytest.skip("this build has no CUDA back end")
    monkeypatch.setenv("MESHWRIGHT_BUILD", str(programs.parent))


@pytest.fixture
def simulated(meshwright, cuda_toolkit):
    """Gives `meshwright` under the CUDA simulator, with these options and further launchers."""
    return lambda *words: meshwright.under(SIMULATE, *words)


@pytest.fixture(params=["cpu", "cuda"])
def run_on_each_target(request, meshwright):
    """`meshwright.run`, on the CPU and on simulated CUDA."""
    if request.param == "cpu":
        return meshwright.run
    gpu = request.getfixturevalue("simulated")()
    return lambda model, **options: gpu.run(model, target="cuda", **options)


@pytest.fixture
def mw(programs, monkeypatch):
    """The Python package, from the build folder."""
    monkeypatch.syspath_prepend(programs.parent / "python")
    monkeypatch.setenv("PYTHONPATH", str(programs.parent / "python"))
    return pytest.importorskip("meshwright._core") and sys.modules["meshwright"]


@pytest.fixture
def same(meshwright):
    """Compares with JAX, which is imported only by the tests that need it."""
    from jax_programs import AgainstJax

    return AgainstJax(meshwright)


@pytest.fixture
def model(tmp_path):
    """The folder of a tiny Llama."""
    return tiny_model(tmp_path / "model")


@pytest.fixture
def with_python(monkeypatch):
    """Lets the bare program use this Python, for Jinja, JAX and huggingface_hub."""
    monkeypatch.setenv("MESHWRIGHT_PYTHON", sys.executable)
