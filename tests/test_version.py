import re
from importlib.metadata import distributions

from support import run_python

import cunest as cn


def test_the_package_the_command_and_the_wheel_have_one_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+\S*", cn.__version__)
    assert run_python("-m", "cunest.cli", "--version") == f"cunest {cn.__version__}\n"
    assert {each.version for each in distributions(name="cunest")} <= {cn.__version__}
