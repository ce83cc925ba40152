"""`gryvia.checkpoint` with the real PyTorch and transformers."""

import sys
from pathlib import Path

import pytest

from gryvia.checkpoint import latest
from tests.support.ranks import free_port

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


def test_sharded_state_is_saved_on_torchruns_sigterm_and_resumed_by_fewer_ranks(launcher):
    def torchrun(processes, steps):
        flags = [f"--nproc-per-node={processes}", f"--master-port={free_port()}"]
        command = [sys.executable, "-m", "torch.distributed.run", *flags, HERE / "sharded.py"]
        return launcher.start(1, [*command, str(steps)], GLOO_SOCKET_IFNAME="lo")[0]

    first = torchrun(2, 2000)
    first.until("step 3\n", 150)
    first.process.terminate()
    first.wait(60)

    commit = latest(launcher.checkpoints)
    assert commit, first.log
    assert first.numbers("step")[-2:] == [commit.step] * 2
    assert len(list(commit.path.glob("*.distcp"))) == 2
    second = torchrun(1, 2)
    assert second.wait(150) == 0, second.log
    assert second.numbers("step") == [commit.step + 1, commit.step + 2]


def test_a_stopped_hugging_face_trainer_ends_with_the_weights_of_an_undisturbed_one(launcher):
    def fine_tune(output, stop_after=0, **env):
        argv = [sys.executable, HERE / "fine_tune.py", launcher.folder / output, str(stop_after)]
        return launcher.start(1, argv, HF_HUB_OFFLINE=1, OMP_NUM_THREADS=1, **env)[0]

    undisturbed = fine_tune("plain", GRYVIA_CHECKPOINT_DIR=None)
    stopped = fine_tune("output", stop_after=3)
    assert stopped.wait(180) == 143, stopped.log
    step = latest(launcher.checkpoints).step
    assert stopped.numbers("step")[-1] == step

    resumed = fine_tune("output")

    assert (resumed.wait(180), undisturbed.wait(180)) == (0, 0), resumed.log + undisturbed.log
    assert resumed.numbers("step") == list(range(step + 1, 21))
    assert resumed.numbers("weights") == undisturbed.numbers("weights") != []
    own = sorted(path.name for path in (launcher.folder / "output").iterdir())
    assert own == ["checkpoint-10", "checkpoint-20"]
    assert (latest(launcher.checkpoints).path / "checkpoint-20/model.safetensors").exists()
