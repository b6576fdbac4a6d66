import json
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
def test_a_search_outlasts_a_killed_runner_a_full_disk_a_killed_driver_and_a_flaky_llm(request):
    command = [sys.executable, request.config.rootpath / "benchmarks" / "chaos.py", "--short"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert {name: found for name, found in report["faults"].items() if found} == {}
    assert report["events"]["driver"] == report["events"]["runner"] == 1
    assert report["queries_counted"] == 24 and report["replies_in_the_journal"] > 0
