import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def pytest_ignore_collect(collection_path, config):
    """A GPU machine need not have the libraries that the other test files import."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py"):
        return "mark.gpu" not in collection_path.read_text()
    return None


def pytest_collection_modifyitems(config, items):
    """GPU tests are left out unless `-m gpu` asks for them, and then a missing GPU fails them."""
    if "gpu" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]
    # The tests of the whole package take a minute each. Started last, they would leave the other worker idle.
    items.sort(key=lambda item: item.path.parent != ROOT / "tests")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    if not os.environ.get("MBT_DATA"):
        pytest.skip("set MBT_DATA to the folder of real recordings")
    return Path(os.environ["MBT_DATA"]).resolve()


@pytest.fixture(scope="session")
def fresh_python():
    """Run a script in a new interpreter that sees this checkout, and return what it printed."""

    def run(script, **environment):
        path = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            env=os.environ | {"PYTHONPATH": path} | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def compact():
    import mbt
    from mbt.models.transformer.training import PRESETS
    from tests.models import machines

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(PRESETS, "compact", machines.quick("compact", 40, 12))
        return mbt.train(
            machines.signals(), list(machines.RINGS), fs=machines.FS, device="cpu", progress=False
        )
