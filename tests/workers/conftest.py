import os
import shutil

import pytest

from burnish.workers.machine import Crew, Machine
from tests.workers import servant

PROJECT = {
    "helper.py": "VALUE = 1",
    "package/__init__.py": "",
    "package/table.txt": "data",
    "mixed/__init__.py": "",
    "mixed/inner/__init__.py": "",
    "mixed/.env": "KEY=hush-hush",
    "mixed/runs/one/journal.db": "journal",
    "namespace/inner/module.py": "VALUE = 2",
    "namespace/notes.txt": "notes",
    ".env": "KEY=hush-hush",
    "keys.txt": "hush-hush",
    "runs/one/journal.db": "journal",
    "runs/one/model.py": "",
}


@pytest.fixture(scope="package")
def project(tmp_path_factory):
    """A user's folder that is on the workers' PYTHONPATH."""
    folder = tmp_path_factory.mktemp("project")
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    shutil.copy(servant.__file__, folder)
    return folder


@pytest.fixture(scope="package")
def machine(project):
    with Machine("cpu") as machine:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(project), prepend=os.pathsep)
            for name in servant.SECRETS:
                patch.setenv(name, "hush-hush")
            assert machine.environment.device == "cpu"
        yield machine


@pytest.fixture
def crew(machine):
    with Crew(machine) as crew:
        yield crew


@pytest.fixture
def worker(crew):
    return crew.spawn("servant:Servant")


@pytest.fixture
def confined(crew):
    worker = crew.spawn("servant:Servant")
    worker.confine()
    return worker
