import json
from textwrap import dedent, indent

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gryvia.formats import MAX_FILE_BYTES, JobFileError, job_from_mapping, load_jobs, read_jobs
from gryvia.schema.job_spec import JobSpec

JOB = """\
apiVersion: gryvia.io/v1alpha1
kind: GryviaAIJob
metadata:
  name: train
spec:
  type: training
  image: python:3.12
  gpus: 8
"""
RICH = JOB + '  env:\n    - name: WHO\n      value: "Zoë 🙂"\n  args:\n    - |\n      a\n      b\n'


def spec(extra: str) -> str:
    """The job with more of a spec, from line 9 on."""
    return JOB + indent(dedent(extra), "  ") + "\n"


def metadata(extra: str) -> str:
    """The job with more metadata, from line 5 on."""
    return JOB.replace("spec:\n", indent(dedent(extra), "  ") + "\nspec:\n")


def read(text: str | bytes, **options):
    return read_jobs(text.encode() if isinstance(text, str) else text, "job.yaml", **options)


def problems(text: str | bytes, **options) -> list[str]:
    with pytest.raises(JobFileError) as caught:
        read(text, **options)
    return [str(problem).removeprefix("job.yaml") for problem in caught.value.problems]


SAME_JOB = {
    "utf-8 with a mark": RICH.encode("utf-8-sig"),
    "utf-16": RICH.encode("utf-16"),
    "utf-16 without a mark": RICH.encode("utf-16-le"),
    "utf-32": RICH.encode("utf-32"),
    "crlf": RICH.replace("\n", "\r\n"),
    "cr": RICH.replace("\n", "\r"),
    "tab after a colon": RICH.replace("gpus: 8", "gpus:\t8\t"),
    "empty documents": f"---\n# nothing\n---\n{RICH}---\n",
    "json": json.dumps(yaml.safe_load(RICH)),
    "json with tabs": json.dumps(yaml.safe_load(RICH), indent="\t"),
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(RICH)]}),
    "merge keys": RICH.replace("  type: training", "  <<: [{type: training, gpus: 1}, {type: x}]"),
}


@pytest.mark.parametrize("text", SAME_JOB.values(), ids=SAME_JOB)
def test_a_file_reads_the_same_however_it_was_saved(text):
    (job,) = read(text).jobs
    assert job.to_json() == yaml.safe_load(RICH)


ONE_PROBLEM = {
    "misspelt": (spec("gpuTyp: H100"), ':9 spec.gpuTyp: no such field. Did you mean "gpuType"?'),
    "snake case": (
        spec("retry_limit: 1"),
        ':9 spec.retry_limit: no such field. Did you mean "retryL',
    ),
    "misspelt, not missing": (JOB.replace("image", "imgae"), ":7 spec.imgae: no such field. Did"),
    "too shallow": (spec("nodes: 2"), ":9 spec.nodes: this field belongs under spec.distributed;"),
    "top level": (JOB + "command: [a]\n", ":9 command: this field belongs under spec;"),
    "missing": (JOB.replace("  gpus: 8\n", ""), ":5 spec.gpus: missing; add gpus: 1"),
    "twice": (spec("gpus: 4"), ":9 spec.gpus: already given on line 8"),
    "env number": (
        spec("env:\n- name: A\n  value: 8"),
        ':11 spec.env[0].value: must be text, but 8 is a number; put it in quotes: "8"',
    ),
    "arg as written": (spec("args: [0.10]"), ":9 spec.args[0]: must be text, but 0.10 is a number"),
    "arg boolean": (spec("args: [yes]"), ":9 spec.args[0]: must be text, but yes is a boolean"),
    "quoted number": (
        spec('priority: "5"'),
        ":9 spec.priority: must be a number, not text; write 5",
    ),
    "decimal point": (spec("priority: 5.0"), ":9 spec.priority: must be a whole number; write 5"),
    "priority word": (spec("priority: high"), ":9 spec.priority: must be a whole number from 0 to"),
    "priority range": (
        spec("priority: 101"),
        ":9 spec.priority: 101 is too large; the most is 100",
    ),
    "choice": (
        spec("network: RDMA"),
        ':9 spec.network: "RDMA" is not a choice. Did you mean "rdma"',
    ),
    "quantity": (
        spec("resources: {limits: {memory: 16GB}}"),
        ':9 spec.resources.limits.memory: "16GB" is not a quantity. Did you mean "16Gi"?',
    ),
    "duration": (spec("timeout: 60"), ":9 spec.timeout: must be a duration with a unit"),
    "command line": (spec("command: python a.py"), ":9 spec.command: must be a list of words"),
    "port": (
        spec("readinessProbe: {tcpSocket: {port: 0}}"),
        ":9 spec.readinessProbe.tcpSocket.port: 0 is too small",
    ),
    "rule": (
        spec("distributed: {enabled: true, nodes: 2, gpusPerNode: 3}"),
        ":8 spec.gpus: gpus must be distributed.gpusPerNode, or the total",
    ),
    "data twice": (
        spec("storage: fast\nvolumes: [{name: a}]\nvolumeMounts: [{name: a, mountPath: /data}]"),
        ":11 spec.volumeMounts: spec.storage is already mounted at /data",
    ),
    "long name": (
        JOB.replace("name: train", f"name: {'a' * 53}"),
        ":4 metadata.name: a job's name has at most 52 characters",
    ),
    "label": (metadata("labels: {who: a b}"), ':5 metadata.labels.who: "a b" must be up to 63'),
    "empty selector": (spec("nodeSelector: {zone: }"), ":9 spec.nodeSelector.zone: has no value"),
    "kind": (JOB.replace("GryviaAIJob", "Job"), ':2 kind: "Job" is not a kind of job here'),
    "version": (JOB.replace("v1alpha1", "v1"), ':1 apiVersion: "gryvia.io/v1" is not served; use'),
    "same name": (f"{JOB}---\n{JOB}", ":13 metadata.name: the job on line 4 has this name too"),
    "curly quotes": (spec("model: \u201cbig\u201d"), ":9 spec.model: these are a word processor's"),
    "tag": (spec("model: !Ref x"), ":9 spec.model: YAML takes what starts with ! for a tag"),
    "not a mapping": ("print('hi')", ":1: this is not a GryviaAIJob"),
    "empty": ("# nothing\n", ": there is no job in it"),
    "latin-1": (spec("model: café").encode("latin-1"), ":9: this is not UTF-8 text"),
    "control character": (spec("model: a\x1bb"), ":9: remove the control character U+001B"),
    "no-break space": (JOB.replace("kind: ", "kind:\xa0"), ":2: this line has a no-break"),
    "markdown": (f"```yaml\n{JOB}```\n", ":1: remove the ``` lines"),
    "json comment": ('{\n// why\n"kind": "x"}', ":2: not valid JSON: JSON has no comments"),
    "comment before json": ('// why\n{\n"kind": "x"}', ":1: not valid JSON: JSON has no comments"),
    "large job": (
        spec(f"args: [&a {'x' * 120_000}, *a, *a, *a, *a]"),
        ":1: this job takes 586 KiB",
    ),
    "large file": (b"#" * (MAX_FILE_BYTES + 1), ": a job file has at most 4 MiB"),
    "deep": ("a: " + "[" * 100_000, ":1: values are nested more than 32 deep"),
    "alias loop": ("a: &a [*a]", ":1: an alias refers to itself"),
    "merge loop": ("a: &a {<<: *a}", ":1: an alias refers to itself"),
}


@pytest.mark.parametrize(("text", "start"), ONE_PROBLEM.values(), ids=ONE_PROBLEM)
def test_a_problem_has_its_line_field_and_fix(text, start):
    (problem,) = problems(text)
    assert problem.startswith(start)


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        (JOB.replace("  gpus", "\tgpus"), 8, "replace the tab"),
        (spec('model: "open\npriority: 1'), 9, "check the quotes"),
        (spec("model: a: b"), 9, "quote a value"),
        (spec("model: *.py"), 9, "in quotes"),
        (spec(r'model: "C:\path"'), 9, "single quotes"),
        (spec("model: {{ name }}-a"), 9, "template"),
    ],
)
def test_broken_yaml_names_the_likely_slip(text, line, fix):
    (problem,) = problems(text)
    assert problem.startswith(f":{line}: not valid YAML")
    assert fix in problem


@pytest.mark.parametrize("step", ["[*a{0}, *a{0}, *a{0}, *a{0}]", "{{<<: [*a{0}, *a{0}, *a{0}]}}"])
def test_an_alias_bomb_is_refused(step):
    levels = [f"a{n + 1}: &a{n + 1} {step.format(n)}" for n in range(25)]
    (problem,) = problems("\n".join(["a0: &a0 {k: v}", *levels]))
    assert "with its aliases expanded" in problem


@pytest.mark.parametrize(
    ("field", "pointer"),
    [
        ("checkpointing: {enabled: true}", "GryviaCheckpointGuard"),
        ("restartPolicy: OnFailure", "spec.retryLimit"),
        ("backoffLimit: 3", "spec.retryLimit"),
        ("preemptible: true", "spec.priority"),
        ("spot: {enabled: true}", "spec.nodeSelector"),
        ("distributed: {enabled: true, strategy: ddp}", "command line"),
        ("gpuSelector: {memory: 80}", "spec.gpuType"),
        ("envFrom: []", "secretKeyRef"),
        ("resources: {cpuPerGPU: 8}", "per pod"),
        ("memoryPerGpu: 8Gi", "per pod"),
    ],
)
def test_a_field_that_does_not_exist_points_to_what_does(field, pointer):
    (problem,) = problems(spec(field))
    assert pointer in problem


def test_all_problems_come_at_once_and_in_order():
    first = spec("storageRequest: 1Gi\nargs: [1]\nworkloadKind: statefulset\ntimeout: 1h")
    text = first.replace("name: train", "name: Train") + "---\n" + spec("bogus: 1")
    assert [problem.split(": ")[0] for problem in problems(text)] == [
        ":4 metadata.name",
        ":5 spec.storage",
        ":10 spec.args[0]",
        ":11 spec.workloadKind",
        ":22 spec.bogus",
    ]


def test_dates_and_times_stay_text():
    (job,) = read(spec("args: [2026-01-31, 12:30, 1e-4]")).jobs
    assert job.spec.args == ["2026-01-31", "12:30", "1e-4"]


def test_an_exported_job_loses_its_earlier_life():
    exported = metadata("""\
        uid: abc
        resourceVersion: "7"
        creationTimestamp: 2026-01-01T00:00:00Z
        managedFields: [{manager: x}]
        annotations: {gryvia.io/cancel: "true", gryvia.io/submit-key: k, mine: kept}""")
    file = read(exported + "status: {phase: Cancelled, later: 1}\n")
    assert file.jobs[0].to_json() == yaml.safe_load(metadata("annotations: {mine: kept}"))
    assert [notice.field for notice in file.notices] == ["metadata.annotations.gryvia.io/cancel"]


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        (metadata("annotations: {gryvia.io/budget-alert: '80'}"), "nothing reads this"),
        (metadata("annotations: {gryvia.io/budget-alert: a}"), "nothing reads this"),
        (
            spec("distributed:\n  enabled: true\n  nodes:"),
            ":11 spec.distributed.nodes: has no value",
        ),
        (spec("gpuType: H100"), 'no node has "H100", so the job will wait'),
    ],
)
def test_notices(text, notice):
    (found,) = read(text, offered_types=lambda: {"A100-80G"}).notices
    assert notice in str(found)


def test_a_gpu_type_is_a_typo_only_against_the_nodes():
    text = spec("gpuType: A100-08G")
    assert not read(text).notices
    assert problems(text, offered_types=lambda: {"A100-80G"}) == [
        ':9 spec.gpuType: no node has "A100-08G". Did you mean "A100-80G"?'
    ]


def test_the_namespace_must_agree_with_the_one_asked_for():
    text = metadata("namespace: vision")
    assert read(text).jobs == read(text, namespace="vision").jobs
    assert problems(text, namespace="speech")[0].startswith(':5 metadata.namespace: "vision" diff')


def test_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(JobFileError, match="cannot be read: Is a directory"):
        load_jobs(tmp_path)


def test_a_mapping_is_checked_like_a_file_and_left_unchanged():
    manifest = {"metadata": {"name": "a", "uid": "u"}, "spec": yaml.safe_load(JOB)["spec"]}
    assert job_from_mapping(manifest).uid == ""
    assert manifest["metadata"]["uid"] == "u"
    with pytest.raises(JobFileError, match=r"^spec\.gpu: no such field"):
        job_from_mapping(manifest | {"spec": manifest["spec"] | {"gpu": 1}})


NAMES = st.sampled_from(["name", "value", "requests", "enabled", "nodes", "port", "", "a.b"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)
PLACES = st.sampled_from(
    [("spec", info.alias) for info in JobSpec.model_fields.values()]
    + [("metadata", key) for key in ("name", "generateName", "namespace", "labels", "annotations")]
    + [(None, key) for key in ("apiVersion", "kind", "metadata", "spec", "items")]
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.dictionaries(PLACES, VALUES, min_size=1, max_size=3))
def test_any_value_in_any_field_gives_a_job_or_problems(changes):
    manifest = yaml.safe_load(JOB)
    sections = {None: manifest, "spec": manifest["spec"], "metadata": manifest["metadata"]}
    for (section, key), value in changes.items():
        sections[section][key] = value
    try:
        found = read(yaml.safe_dump(manifest), offered_types=lambda: {"T4"}).jobs
    except JobFileError as error:
        found = [problem for problem in error.problems if problem.line]
    assert found


@pytest.mark.parametrize(
    ("extra", "advice"),
    [
        ('command: ["python train.py"]', "make each word an item"),
        ("args: [--master_addr=$MASTER_ADDR]", "write $(MASTER_ADDR)"),
        ('command: [echo, "${RANK}"]', "write $(RANK)"),
        ("storage: 100gi", "spec.storageRequest"),
        ("resources: {limits: {memory: 512m}}", '"512Mi"'),
    ],
)
def test_a_valid_slip_gets_a_notice(extra, advice):
    (notice,) = read(spec(extra)).notices
    assert (notice.line, advice in notice.message) == (9, True)


@pytest.mark.parametrize(
    "extra",
    [
        'command: [sh, -c, "echo $RANK"]',
        'command: ["/opt/my tools/train"]',
        'args: ["--rank=$(RANK)"]',
        "resources: {limits: {cpu: 500m}}",
    ],
)
def test_what_only_looks_like_a_slip_gets_none(extra):
    assert not read(spec(extra)).notices


def test_a_size_as_the_storage_class_gets_a_pointer():
    (problem,) = problems(spec("storage: 100Gi"))
    assert "spec.storageRequest" in problem
