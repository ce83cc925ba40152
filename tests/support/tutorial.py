"""Runs the commands of docs/researchers/tutorial.md, and checks what it says of them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_IMAGE = "gryvia:0.1.0"
_TIDY = "trap 'kill $(jobs -p) 2>/dev/null || :' EXIT\n"


def follow_tutorial(folder, env, image=None):
    """With an image, as it says to do on a real cluster."""
    example = shutil.copytree(ROOT / "examples/tutorial", folder / "examples/tutorial")
    script = "".join(
        re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / "docs/researchers/tutorial.md").read_text())
    )
    if image:
        script = re.sub(r"(?m)^.*gryvia local .*$", "", script)
        for file in example.glob("*.yaml"):
            file.write_text(file.read_text().replace(_IMAGE, image))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        ["bash", "-exc", _TIDY + script],
        cwd=folder,
        env=os.environ | {"PATH": path, "no_proxy": "127.0.0.1"} | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    said = result.stdout
    assert result.returncode == 0, said + result.stderr

    swept = re.findall(r"(?m)^step 500: loss (\S+)$", said)
    assert (len(set(swept)), swept) == (3, sorted(swept, reverse=True))
    assert sorted(re.findall(r"(?m)^\[(\d)\] resuming after step 1000$", said)) == ["0", "1"]
    assert "rank 1 of 2\n" in said
    assert re.search(r"(?m)^the class.{40}$", said)
    first, fetched = map(float, re.findall(r"the ensemble of 2 has a loss of (\S+)", said))
    assert fetched < first < float(swept[-1])
    assert "model.py\nrank-0.npz\nrank-1.npz\n" in said
