"""Installed outside the checkout, with nothing but what the package declares."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.system
@pytest.mark.timeout(900)
def test_the_demo_runs_from_a_wheel_and_from_a_git_url(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "env")
    pip, mesowatt = tmp_path / "env/bin/pip", tmp_path / "env/bin/mesowatt"
    run(pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
    for name, source in [("wheel", *(tmp_path / "dist").glob("*.whl")), ("git", f"git+{ROOT.as_uri()}")]:
        run(pip, "install", "--no-compile", source)
        assert "112 finished" in run(mesowatt, "demo", "--out", name)
        assert (tmp_path / name / "report.html").stat().st_size > 100_000
        run(pip, "uninstall", "--yes", "mesowatt")
