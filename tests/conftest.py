import gc
import importlib.util
import os
import shutil
import signal
import sys

import pytest

from burnish.workers.machine import Machine
from tests import browser
from tests.guest import Guest

# Tests run side by side, and their models are too small to gain from threads.
os.environ["OMP_NUM_THREADS"] = "1"
# Or each process that uses Inductor starts four more, to try the vector instructions that the CPU lists.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
os.environ["PATH"] += os.pathsep + os.path.dirname(sys.executable)  # `load_inline` needs ninja there.
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when it is imported.
for name in list(os.environ):
    if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")):
        del os.environ[name]


# A GPU host may lack these libraries, which no GPU test needs. `make test` installs them.
_NEEDS = {"cli/test_mcp.py": "mcp", "llm/test_apis.py": "pydantic_ai"}
collect_ignore = [path for path, library in _NEEDS.items() if not importlib.util.find_spec(library)]


def pytest_sessionstart():
    gc.set_threshold(50_000)


def pytest_collection_finish():
    """What the imports made stays alive, and each full collection would walk it again."""
    gc.freeze()


def pytest_unconfigure():
    gc.unfreeze()  # Or Triton's bindings report what is frozen as leaked.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_raises():
    """A test run in the background starts with Ctrl-C ignored, and would hand that down to its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(autouse=True)
def gradients_stay_on():
    """Code that is meant for a worker turns them off for its whole process."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_grad_enabled(True)


@pytest.fixture(scope="session")
def cpu():
    """One Machine for all tests, since each new one imports torch again."""
    with Machine("cpu") as machine:
        yield machine


@pytest.fixture(scope="module")
def one_fork_server(cpu):
    """The Machine that a command makes for itself, on a CPU, forks its workers from the server of `cpu`."""

    def machine(device, cores=()):
        return Guest(cpu, device) if device == "cpu" and not cores else Machine(device, cores)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("burnish.places.devices.Machine", machine)
        yield


@pytest.fixture
def no_inductor(monkeypatch):
    """The ladder leaves out its slowest rung, for tests that are about something else."""

    async def compile_nothing(*_):
        return []

    monkeypatch.setattr("burnish.search.ladder.Ladder._compile", compile_nothing)


@pytest.fixture(scope="session")
def cuda():
    with Machine("cuda") as machine:
        yield machine


@pytest.fixture
def chromium():
    """It ends with the test, because Playwright keeps an event loop running in this thread, beside which
    no Run can start. A file whose tests start none gives it a longer scope.
    """
    with browser.on_demand() as open_tab:
        yield open_tab


@pytest.fixture
def browse(chromium):
    """Opens an HTML file as a `browser.Tab`. The test fails if one has logged an error or made a request."""
    if not (browser.find_chromium() and importlib.util.find_spec("playwright")):
        lacking = pytest.fail if os.environ.get("BURNISH_REQUIRE_BROWSER") else pytest.skip
        lacking("needs Playwright, and Chromium on PATH or in CHROMIUM (Debian: apt-get install chromium)")
    tabs = []

    def open_tab(*arguments, **options):
        tabs.append(chromium(*arguments, **options))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.close()
    assert [(tab.errors, tab.requests) for tab in tabs] == [([], [])] * len(tabs)
