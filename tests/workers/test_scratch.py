import os
import subprocess
import sys
from pathlib import Path

import psutil

from burnish.workers.scratch import scratch_folder

HOLDER = """
import pathlib, time
from burnish.workers.scratch import scratch_folder

with scratch_folder("a name; with $igns-") as folder:
    pathlib.Path(folder, "weights").write_text("private")
    print(flush=True)
    time.sleep(600)
"""


def test_the_folder_goes_when_its_process_is_killed(tmp_path):
    (tmp_path / "a").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen([sys.executable, "-c", HOLDER], stdout=subprocess.PIPE, env=environment) as holder:
        holder.stdout.readline()
        assert len(list(tmp_path.glob("*/weights"))) == 1
        holder.kill()
        holder.stdout.read()  # The sweeper holds this pipe until it is done.
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


def test_leaving_the_block_leaves_no_folder_and_no_process():
    before = set(psutil.Process().children())
    with scratch_folder("burnish-test-") as folder:
        assert Path(folder).is_dir()
    assert not Path(folder).exists()
    assert set(psutil.Process().children()) <= before
