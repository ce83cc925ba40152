import os
import signal
import subprocess
from textwrap import dedent

import pytest

from gryvia.formats import JobFileError, read_jobs
from gryvia.local.node.environment import expand

HOSTS = [f"job-0-{rank}.job-0-headless.team.svc" for rank in range(3)]


def task(resources: str = "", more: str = "", run: str = "'true'") -> str:
    """`resources` is on line 2, and `more` from line 3 on."""
    return f"run: {run}\nresources: {{image_id: i, {resources}}}\n{dedent(more)}\n"


def read(text: str):
    return read_jobs(text.encode(), "task.yaml")


def spec_of(text: str):
    return read(text).jobs[0].spec


@pytest.mark.parametrize(
    ("written", "types", "gpus"),
    [
        ("h100", ["H100"], 1),
        ("'H100:8'", ["H100"], 8),
        ("{A100-80GB: 4}", ["A100-80GB"], 4),
        ("{'H100:2'}", ["H100"], 2),
        ("{H100: 8.0}", ["H100"], 8),
        ("['H100:8', 'H200:8']", ["H100", "H200"], 8),
        ("4", [], 4),
        ("'H100:0'", [], 0),
    ],
)
def test_accelerators(written, types, gpus):
    spec = spec_of(task(f"accelerators: {written}", "num_nodes: 3"))
    assert (spec.wanted_types, spec.gpus_per_pod, spec.total_gpus) == (types, gpus, 3 * gpus)


@pytest.mark.parametrize(
    ("written", "resources"),
    [
        ("cpus: 0.5", {"requests": {"cpu": "0.5"}, "limits": {"cpu": "0.5"}}),
        ("cpus: 192+, memory: 1000+", {"requests": {"cpu": "192", "memory": "1000Gi"}}),
        ("memory: '20'", {"requests": {"memory": "20Gi"}, "limits": {"memory": "20Gi"}}),
    ],
)
def test_a_plus_lifts_the_limit(written, resources):
    assert spec_of(task(written)).resources.to_json() == resources


def test_labels_keep_their_meaning_or_get_a_notice():
    labels = "{kueue.x-k8s.io/queue-name: q, max-run-duration-seconds: 90, project: p}"
    file = read(task(f"labels: {labels}, job_config: {{max_restarts: 2}}, cloud: Kubernetes"))
    (job,), (notice,) = file.jobs, file.notices
    assert (job.spec.timeout_seconds, job.spec.retry_limit) == (90, 2)
    assert job.metadata.labels == {"project": "p", "kueue.x-k8s.io/queue-name": "q"}
    assert (notice.line, notice.field) == (2, "resources.labels.kueue.x-k8s.io/queue-name")


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("train", "train-"),
        ("My_run.v2", "my-run-v2-"),
        ("7b", "task-7b-"),
        ("' Résumé'", "resume-"),
        ("a" * 60, "a" * 46 + "-"),
    ],
)
def test_a_name_gets_a_suffix(name, prefix):
    file = read(task(more=f"name: {name}"))
    assert file.jobs[0].metadata.generate_name == prefix
    assert len(file.notices) == (name != "train")


def test_serving():
    file = read(task(more="serving: {min_replicas: 2, max_replicas: 4, ports: 90, probe: /up}"))
    spec = file.jobs[0].spec
    assert (spec.is_stateful, spec.pods, spec.ports[0].container_port) == (True, 2, 90)
    assert spec.readiness_probe.http_get.path == "/up"
    assert "does not scale" in file.notices[0].message


def test_a_server_is_told_its_name():
    text = task(more="name: llm\nserving: {min_replicas: 1}", run="serve __KONDUKTOR_TASK_NAME__")
    assert spec_of(text).args == ["serve llm"]


POD_CONFIG = """\
    experimental:
      config_overrides:
        kubernetes:
          pod_config:
            spec:
              volumes: [{name: d, persistentVolumeClaim: {claimName: datasets}}]
              containers:
                - volumeMounts: [{name: d, mountPath: /datasets}]
    """


def test_a_pod_config_gives_volumes():
    spec = spec_of(task(more=POD_CONFIG))
    assert spec.volumes[0].persistent_volume_claim.claim_name == "datasets"
    assert spec.mounts("/datasets")


REFUSED = {
    "no image": ("run: x\n", ":1 resources.image_id: missing"),
    "no script": ("resources: {image_id: i}\n", ":1 run: missing"),
    "typo": (task(more="num_node: 2"), ':3 num_node: no such field. Did you mean "num_nodes"?'),
    "misplaced": (task(more="cpus: 2"), ":3 cpus: this field belongs under resources"),
    "unit": (task("memory: 16GB"), ':2 resources.memory: "16GB" must be a number above 0'),
    "half": (task("accelerators: 'T4:0.5'"), ':2 resources.accelerators: "T4:0.5" must be a type'),
    "sizes": (task("accelerators: {T4: 1, L4: 2}"), ":2 resources.accelerators: a job has one"),
    "cloud": (task("cloud: aws"), ':2 resources.cloud: "aws" is not a choice'),
    "policy": (task("image_pull_policy: never"), ':2 resources.image_pull_policy: "never" is not'),
    "label": (task("labels: {a: b c}"), ':2 resources.labels.a: "b c" must be up to 63'),
    "limit": (task("labels: {maxRunDurationSeconds: 1h}"), ":2 resources.labels.maxRunDuration"),
    "completions": (task("job_config: {completions: 5}"), ":2 resources.job_config.completions"),
    "unset": (task(more="envs: {TOKEN: }"), ":3 envs.TOKEN: has no value; give one here, or run"),
    "variable": (task(more="envs: {A-B: x}"), ":3 envs.A-B: a variable's name"),
    "bucket": (task(more="file_mounts: {/d: 's3://b'}"), ":3 file_mounts./d: Gryvia reads no buck"),
    "workdir": (task(more="workdir: /no/such"), ':3 workdir: "/no/such" does not exist'),
    "pod config": (
        task(more=POD_CONFIG.replace("mountPath", "readOnly: 1, mountPath")),
        ":10 experimental.config_overrides.kubernetes.pod_config.spec.containers[0].volumeMounts",
    ),
}


@pytest.mark.parametrize(("text", "start"), REFUSED.values(), ids=REFUSED)
def test_a_problem_names_the_tasks_own_field(text, start):
    with pytest.raises(JobFileError) as caught:
        read(text)
    (problem,) = caught.value.problems
    assert str(problem).startswith(f"task.yaml{start}")


def start(text: str, rank: int = 0, **options) -> subprocess.Popen[str]:
    """As the kubelet would, with what Gryvia gives the second attempt of a gang of three."""
    spec = spec_of(text)
    env = {"PATH": os.environ["PATH"], "GRYVIA_JOB": "job-0", "GRYVIA_ATTEMPT": "2"}
    env |= {"MASTER_ADDR": HOSTS[0], "NNODES": "3", "RANK": str(rank), "WORLD_SIZE": "24"}
    for variable in spec.env:
        env[variable.name] = expand(variable.value or "", env)
    words = [expand(word, env) for word in spec.command + spec.args]
    return subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize(("rank", "is_host"), [(0, "true"), (2, "false")])
def test_the_script_has_konduktors_variables(rank, is_host):
    envs = "envs: {LR: 0.10, DEBUG: true, TEXT: '$(RANK) $$; `x`'}"
    output, _ = start(task("accelerators: 'H100:8'", envs, "env"), rank).communicate()
    found = dict(line.partition("=")[::2] for line in output.splitlines())
    assert "WORLD_SIZE" not in found
    assert found == found | {
        "RDZV_CONF": f"is_host={is_host}",
        "RESTART_ATTEMPT": "1",
        "SKYPILOT_NODE_RANK": str(rank),
        **dict.fromkeys(["NODE_HOST_IPS", "SKYPILOT_NODE_IPS"], ",".join(HOSTS)),
        **dict.fromkeys(["NUM_NODES", "SKYPILOT_NUM_NODES"], "3"),
        **dict.fromkeys(["NUM_GPUS_PER_NODE", "SKYPILOT_NUM_GPUS_PER_NODE"], "8"),
        "LR": "0.10",
        "DEBUG": "True",
        "TEXT": "$(RANK) $$; `x`",
    }


@pytest.mark.parametrize(
    ("setup", "output", "code"), [("echo set", "set\nran\n", 7), ("exit 4", "", 4)]
)
def test_setup_comes_first_and_the_exit_code_is_kept(setup, output, code):
    process = start(
        task(more=f"setup: {setup}", run="echo $(echo ran); exit 7"), stderr=subprocess.STDOUT
    )
    assert (process.communicate()[0], process.returncode) == (output, code)


def test_a_trainer_in_the_script_gets_sigterm_and_time_to_save(tmp_path):
    trainer = "trap 'read go; echo saved; exit' TERM; echo ready; while :; do sleep 0.05; done"
    (tmp_path / "train.sh").write_text(trainer)
    text = task(run="sh train.sh; echo went on")
    with start(text, cwd=tmp_path, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.communicate("go\n")[0] == "saved\n"
    assert process.returncode == 143


@pytest.mark.parametrize("field", ["workdir: {folder}", "file_mounts: {{/in: {folder}/notes.txt}}"])
def test_pasted_text_takes_no_files_from_this_machine(tmp_path, field):
    (tmp_path / "notes.txt").write_text("not for others")
    text = task(more=field.format(folder=tmp_path))
    assert read(text).submissions[0].companions

    with pytest.raises(JobFileError, match=r"task\.yaml:3 \w+: needs files from your machine"):
        read_jobs(text.encode(), "task.yaml", is_pasted=True)
