"""Starting R's glmnet leaves the caller's environment as it was."""

import os
import subprocess
import sys

import pytest

from conftest import report_missing_dependency
from trainsize.learners.glmnet import backends

PROGRAM = """
import os
from trainsize.learners.glmnet import backends

before = dict(os.environ)
backends.choose_backend("r")
assert dict(os.environ) == before

from rpy2 import robjects

print(robjects.r("library(splines); R.home()")[0])
"""


@pytest.mark.r
@pytest.mark.usefixtures("run_r")
@pytest.mark.parametrize("is_set", [True, False])
def test_starting_r_preserves_the_environment_and_r_home(is_set):
    if not backends.get_installed_version("r"):
        report_missing_dependency("rpy2", "pip install '.[r]'")
    environment = {name: value for name, value in os.environ.items() if name != "R_HOME"}
    home = subprocess.check_output(["R", "RHOME"], env=environment, text=True).strip()
    if is_set:
        environment["R_HOME"] = home
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment, text=True)
    assert output.strip() == home
