"""The GryviaTemplate resource."""

from typing import Annotated, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from gryvia.schema import kinds
from gryvia.schema import pod_fields as pod
from gryvia.schema.base import Bool, Input, Int, Record, Text
from gryvia.schema.flow import PARAMETER_NAME, variable_of
from gryvia.schema.job_status import Condition
from gryvia.schema.meta import AGE, Column, Resource

VALID = "Valid"
_SPELLINGS = {"int": "integer", "float": "number", "bool": "boolean"}

_LONGEST_VALUE = 4096


def _as_scalar(given: object) -> str | bool | int | float:
    if not isinstance(given, str | int | float):
        raise ValueError("must be text, a number, true or false")
    if isinstance(given, str) and (len(given) > _LONGEST_VALUE or "\0" in given):
        raise ValueError(f"must have at most {_LONGEST_VALUE} characters, and no NUL")
    return given


Scalar = Annotated[
    str | bool | int | float,
    PlainValidator(_as_scalar),
    WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True}),
]
NumberOrText = Annotated[Int | Text, WithJsonSchema({"x-kubernetes-int-or-string": True})]


class TemplateResources(Input):
    gpu_type: Text | None = None
    """The job's `gpuType`."""
    gpu_count: NumberOrText = 1
    """GPUs for each pod."""
    memory: NumberOrText | None = None
    """Requested for each pod, such as `64Gi`."""
    cpu: NumberOrText | None = None
    """Requested for each pod."""


class Defaults(Input):
    """What the job is made of. Any text here may hold `{{ .name }}`, for a parameter's value."""

    framework: Text | None = None
    """Shown in the list, and the job's `distributed.framework` if it is one of those."""
    image: str | None = Field(None, max_length=1024)
    """Without it, the template is not valid."""
    command: list[pod.Word] = Field(default_factory=list, max_length=256)
    """As in a job."""
    args: list[pod.Word] = Field(default_factory=list, max_length=1024)
    """As in a job."""
    env: list[pod.EnvVar] = Field(default_factory=list, max_length=256)
    """As in a job."""
    nodes: NumberOrText | None = None
    """Makes the job a gang of this many pods."""
    resources: TemplateResources = Field(default_factory=TemplateResources)


class Constraints(Input):
    min: float | None = None
    """The least number."""
    max: float | None = None
    """The greatest number."""
    enum: list[Scalar] = Field(default_factory=list, max_length=256)
    """The only values allowed."""
    pattern: str | None = Field(None, max_length=1024)
    """A regular expression that the whole value must match."""


class Parameter(Input):
    name: str = Field(max_length=63, pattern=f"^{PARAMETER_NAME}$")
    """As in `{{ .name }}` and `--set name=value`."""
    description: str | None = Field(None, max_length=1024)
    type: Literal["string", "integer", "number", "boolean", "int", "float", "bool"] = "string"
    """What a value must look like. It reaches the job as it was typed."""
    default: Scalar | None = None
    """Without it, a parameter that is not given is empty."""
    required: Bool = False
    """Whether a value must be given, if there is no default."""
    validation: Constraints = Field(default_factory=Constraints)

    @property
    def kind(self) -> str:
        return _SPELLINGS.get(self.type, self.type)

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("integer", "number")

    @property
    def variable(self) -> str:
        return variable_of(self.name, "GRYVIA_PARAM")


class TemplateSpec(Input):
    category: Text | None = None
    """Shown in the list, and the job's `type` if it is one of those. Otherwise that is training."""
    description: str | None = Field(None, max_length=4096)
    tags: list[Text] = Field(default_factory=list, max_length=32)
    defaults: Defaults = Field(default_factory=Defaults)
    parameters: list[Parameter] = Field(default_factory=list, max_length=64)


class TemplateCondition(Condition):
    type: str
    """Always `Valid`."""


class TemplateStatus(Record):
    """Written by the ai-operator."""

    observed_generation: int = 0
    instantiated_jobs: int = 0
    """The stored jobs, in all namespaces, that are labelled `gryvia.io/template` with its name."""
    conditions: list[TemplateCondition] = Field(default_factory=list)
    """`Valid` says whether a job can be made of it."""


class Template(Resource):
    """Reusable job defaults, for `gryvia submit --template`. Anyone signed in can read them."""

    api = kinds.TEMPLATE
    columns = (
        Column("Category", ".spec.category"),
        Column("Valid", f'.status.conditions[?(@.type=="{VALID}")].status'),
        Column("Jobs", ".status.instantiatedJobs", "integer"),
        AGE,
        Column("Description", ".spec.description", wide=True),
    )

    kind: Literal["GryviaTemplate"]
    spec: TemplateSpec
    status: TemplateStatus | None = None
