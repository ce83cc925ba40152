"""Gryvia works when it is installed, with no checkout in sight."""

import os
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
import yaml

from tests.support.manifests import job

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_of(source, folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("gryvia-*.whl"))


def test_a_git_url_gives_every_file_of_both_roots(tmp_path):
    committed = run("git", "ls-tree", "-r", "--name-only", "HEAD", "libs", "services", cwd=ROOT)

    with zipfile.ZipFile(wheel_of(f"git+{ROOT.as_uri()}", tmp_path)) as wheel:
        packed = {name for name in wheel.namelist() if name.startswith("gryvia/")}

    assert packed == {path.partition("/")[2] for path in committed.split()}


def test_an_installed_gryvia_runs_a_job(tmp_path):
    wheel = wheel_of(ROOT, tmp_path)
    programs = tmp_path / "venv/bin"
    venv.create(programs.parent, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt", wheel)
    # Compiles what is imported, once, where nine processes would each do it at the same time.
    run(programs / "python", "-c", "import gryvia.ai_operator.main, gryvia.local.node.main")
    program = "import gryvia.schema; print(gryvia.schema.__file__)"
    (tmp_path / "job.yaml").write_text(yaml.safe_dump(job(command=["python", "-c", program])))
    env = {k: v for k, v in os.environ.items() if not k.startswith(("GRYVIA_", "PYTHON"))}
    env |= {"GRYVIA_HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "local/kubeconfig")}

    def gryvia(*arguments):
        return run(programs / "gryvia", *arguments, cwd=tmp_path, env=env)

    try:
        gryvia("local", "up")
        gryvia("submit", "--file", "job.yaml", "--wait")
        assert gryvia("logs", "train").startswith(str(programs.parent))
    finally:
        gryvia("local", "down", "--purge")
