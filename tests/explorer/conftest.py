import os
import shutil

import pytest


@pytest.fixture(scope="session")
def needs():
    def check(*programs):
        for program in programs:
            if not shutil.which(program):
                (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not on PATH")

    return check
