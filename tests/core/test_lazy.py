import subprocess
import sys

import pytest

import burnish
import burnish.learn


@pytest.mark.parametrize("package", [burnish, burnish.learn])
def test_every_public_name_is_found_and_no_other(package):
    pytest.importorskip("gymnasium")
    assert all(callable(getattr(package, name)) for name in package.__all__)
    with pytest.raises(AttributeError, match=f"module '{package.__name__}' has no attribute 'nothing'"):
        _ = package.nothing


def test_importing_the_packages_loads_none_of_their_homes():
    script = "import sys, burnish.learn; print(*sorted(x for x in sys.modules if x.startswith('burnish')))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["burnish", "burnish.core", "burnish.core.lazy", "burnish.learn"]
