import base64
import json
from string import Template

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from gryvia.cli.main import gryvia
from gryvia.formats import JobFileError, read_jobs
from gryvia.local.node.environment import expand
from gryvia.schema.ddpjob_status import status_of
from gryvia.schema.job import AIJob
from gryvia.schema.words import verbatim

DDP = """\
apiVersion: training.exalsius.ai/v1
kind: DDPJob
metadata:
  name: ddp
spec:
  image: trainer:1
  scriptPath: /app/train.py
"""
KEY = "0123456789012345678901234567890123456701"


def ddp(*lines: str) -> str:
    """With more of a spec, from line 8 on."""
    return DDP + "".join(f"  {line}\n" for line in lines)


def read(text: str, **options):
    return read_jobs(text.encode(), "ddp.yaml", **options)


def test_every_field():
    file = read(ddp("parallelism: 4", "nprocPerNode: 2", "gpuTypes: [A100, A10G]", "args: [a, b]"))
    (job,) = file.jobs
    spec = job.spec
    assert (spec.pods, spec.gpus_per_pod, spec.gpu_types) == (4, 2, ["A100", "A10G"])
    assert spec.command + spec.args == ["torchrun", "--nproc_per_node=2", "/app/train.py", "a", "b"]
    assert (job.name, spec.image, spec.succeeds_when) == ("ddp", "trainer:1", "rank0")
    assert not file.notices


def test_a_cpu_job_keeps_its_processes_and_takes_no_gpu():
    file = read(ddp("cpuJob: true", "nprocPerNode: 3", "gpuTypes: [A100]"))
    spec = file.jobs[0].spec
    assert (spec.total_gpus, spec.gpu_types, spec.command[1]) == (0, [], "--nproc_per_node=3")
    assert [notice.field for notice in file.notices] == ["spec.gpuTypes"]


REFUSED = {
    "colony": (ddp("targetColony: Far.Away"), ":8 spec.targetColony: "),
    "typo": (ddp("paralelism: 2"), ':8 spec.paralelism: no such field. Did you mean "parallelism"'),
    "no pods": (ddp("parallelism: 0"), ":8 spec.parallelism: 0 is too small"),
    "quoted": (ddp('parallelism: "2"'), ":8 spec.parallelism: must be a number, not text; write 2"),
    "number": (ddp("args: [0.10]"), ":8 spec.args[0]: must be text, but 0.10 is a number"),
    "too many": (ddp("parallelism: 1024", "nprocPerNode: 2"), ":8 spec.parallelism: nodes ×"),
    "option": (DDP.replace("/app/train.py", "--no-python"), ":7 spec.scriptPath: must be a script"),
    "image": (DDP.replace("trainer:1", "a b"), ':6 spec.image: "a b" cannot hold spaces'),
    "name": (DDP.replace("name: ddp", "name: a.b"), ":4 metadata.name: a job needs a name of"),
    "version": (DDP.replace("/v1", "/v2"), ':1 apiVersion: "training.exalsius.ai/v2" is not serv'),
    "case": (DDP.replace("DDPJob", "DdpJob"), ':2 kind: "DdpJob" is not a kind of job here. Did'),
}


@pytest.mark.parametrize(("text", "start"), REFUSED.values(), ids=REFUSED)
def test_a_problem_names_the_ddpjobs_own_field(text, start):
    with pytest.raises(JobFileError) as caught:
        read(text)
    (problem,) = caught.value.problems
    assert str(problem).startswith(f"ddp.yaml{start}")


@pytest.mark.parametrize(
    ("offered", "notice"),
    [({"A10G"}, None), ({"T4"}, 'no node has "A100" or "A10G", so the job will wait')],
)
def test_one_of_the_gpu_types_is_enough(offered, notice):
    notices = read(ddp("gpuTypes: [A100, A10G]"), offered_types=lambda: offered).notices
    assert [notice in each.message for each in notices] == ([True] if notice else [])


@given(st.text("$()A ;"))
def test_a_word_reaches_the_script_as_it_was_written(word):
    assert expand(verbatim(word), {"A": "expanded"}) == word


@pytest.mark.parametrize("word", ["pa$$word", "$$$", "${local_rank}", "$(A)$local_rank", "$A"])
def test_torchrun_rewrites_no_word(word):
    (argument,) = read(ddp(f"args: ['{word}']")).jobs[0].spec.args
    given_to_torchrun = expand(argument, {"A": "expanded"})
    assert Template(given_to_torchrun).safe_substitute(local_rank=0) == word


def test_words_that_the_original_gave_to_a_shell_get_a_notice():
    file = read(ddp('args: ["--lr 1", "$(HOME)", "a b", "5$"]'))
    assert [notice.field for notice in file.notices] == ["spec.args[0]", "spec.args[1]"]
    assert file.jobs[0].spec.args == ["--lr 1", "$$(HOME)", "a b", "5$"]


@pytest.mark.parametrize(
    "written", [f'"{KEY}"', KEY[1:], f'"{KEY}\\n"'], ids=["text", "digits", "\\n"]
)
def test_the_key_goes_into_a_secret(written):
    (submission,) = read(ddp(f"wandbApiKey: {written}")).submissions
    submission = submission.named_for("a key")
    (secret,), (variable,) = submission.companions, submission.job.spec.env
    reference = variable.value_from.secret_key_ref
    assert (variable.name, reference.name) == ("WANDB_API_KEY", secret["metadata"]["name"])
    assert base64.b64decode(secret["data"][reference.key]).decode() in (KEY, KEY[1:])
    assert KEY[1:] not in f"{submission!r} {submission.job.to_json()}"


LAST_APPLIED = {"kubectl.kubernetes.io/last-applied-configuration": f'{{"wandbApiKey": "{KEY}"}}'}
WITH_THE_KEY = {
    "clean": ddp(f'wandbApiKey: "{KEY}"'),
    "digits": ddp(f"wandbApiKey: {KEY[1:]}"),
    "misspelt": ddp(f"wandbAPIKey: {KEY}"),
    "misplaced": f"{DDP}wandbApiKey: {KEY}\n",
    "twice": ddp(f"wandbApiKey: {KEY}", f"wandbApiKey: {KEY}"),
    "list": ddp(f"wandbApiKey: [{KEY}]"),
    "unclosed": ddp(f'wandbApiKey: "{KEY}'),
    "no space": ddp(f"wandbApiKey:{KEY}"),
    "no space in braces": DDP.partition("spec")[0] + f"spec: {{wandbApiKey:{KEY}}}",
    "too long": ddp(f"wandbApiKey: x{KEY * 200}"),
    "exported": ddp(f'wandbApiKey: "{KEY}"').replace(
        "spec:", f"  annotations: {json.dumps(LAST_APPLIED)}\nspec:"
    ),
}


@pytest.mark.parametrize("text", WITH_THE_KEY.values(), ids=WITH_THE_KEY)
@pytest.mark.parametrize("line", ["convert -", "validate - -o json"])
def test_the_key_is_never_printed(line, text, tmp_path):
    env = {"GRYVIA_HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "none")}
    output = CliRunner().invoke(gryvia, line, input=text, env=env, catch_exceptions=False).output
    assert "wandb" in output or "not valid YAML" in output
    assert KEY[1:20] not in output
    assert base64.b64encode(KEY.encode()).decode()[:20] not in output


def attempt(outcome=None, *, started=True, released=False):
    time = "2026-01-01T00:00:00Z"
    times = {"startedAt": time if started else None, "releasedAt": time if released else None}
    fixed = {"number": 1, "team": "t", "nodes": ["n"], "gpus": 1, "scheduledAt": time}
    return fixed | times | {"outcome": outcome}


@pytest.mark.parametrize(
    ("phase", "attempts", "own"),
    [
        ("Queued", [], "Pending"),
        ("Scheduling", [attempt(started=False)], "Pending"),
        ("Running", [attempt()], "Running"),
        ("Running", [attempt("Failed")], "Restarting"),
        ("Preempted", [attempt("Preempted", released=True)], "Restarting"),
        ("Scheduling", [attempt("Failed", released=True), attempt(started=False)], "Restarting"),
        ("Running", [attempt("Succeeded")], "Completing"),
        ("Succeeded", [attempt("Succeeded", released=True)], "Completed"),
        ("Cancelled", [attempt("Cancelled")], "Aborting"),
        ("Cancelled", [], "Aborted"),
        ("Running", [attempt("Deleted")], "Terminating"),
        ("Failed", [attempt("TimedOut", released=True)], "Terminated"),
        ("Failed", [attempt("Failed", released=True)], "Failed"),
        ("Rejected", [], "Failed"),
    ],
)
def test_phases_in_its_own_words(phase, attempts, own):
    status = {"phase": phase, "attempts": attempts}
    job = AIJob.model_validate(read(DDP).jobs[0].to_json() | {"status": status})
    assert status_of(job) == {"jobName": "ddp", "phase": own}
