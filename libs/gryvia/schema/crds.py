"""CustomResourceDefinitions, derived from the models.

Kubernetes takes a subset of JSON Schema: no references, no `anyOf` for optional fields, and a mark
on every object whose fields it must not prune.
"""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from gryvia.schema import kinds
from gryvia.schema.base import Input
from gryvia.schema.budget import Budget
from gryvia.schema.colony import Colony
from gryvia.schema.cost import GpuSku, UsageBackup, UsageRecord
from gryvia.schema.docstrings import field_docstring
from gryvia.schema.gpu_node import GpuNode
from gryvia.schema.guard import CheckpointGuard
from gryvia.schema.job import AIJob
from gryvia.schema.kinds import Json
from gryvia.schema.meta import Resource
from gryvia.schema.quota import Quota
from gryvia.schema.template import Template

RESOURCES: tuple[type[Resource], ...] = (
    AIJob,
    Quota,
    Budget,
    GpuSku,
    GpuNode,
    UsageRecord,
    UsageBackup,
    CheckpointGuard,
    Template,
    Colony,
)
RULES = "x-kubernetes-validations"


class _WithRules(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # the API server reads null as absent

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        model = schema["cls"]
        for name, field in model.model_fields.items():
            if text := field_docstring(model, name):
                result["properties"][field.alias or name]["description"] = text
        if issubclass(model, Input) and model.rules:
            result[RULES] = [
                {"rule": rule.cel, "message": rule.message, "fieldPath": f".{rule.field}"}
                for rule in model.rules
            ]
        return result

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        result = super().default_schema(schema)
        return {key: value for key, value in result.items() if (key, value) != ("default", None)}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def inlined_schema(model: type[BaseModel]) -> Json:
    """The model's schema without references, with its titles and defaults."""
    schema = model.model_json_schema(schema_generator=_WithRules)
    definitions = schema.pop("$defs", {})

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        return {key: inline(value) for key, value in (target | node).items() if key != "$ref"}

    result: Json = inline(schema)
    return result


def _structural(node: Json) -> Json:
    # Defaults stay in the models: a stored job then holds only what its author wrote.
    result = {key: value for key, value in node.items() if key not in ("title", "default")}
    if "description" in result:
        result["description"] = " ".join(result["description"].split())
    if "const" in result:
        result["enum"] = [result.pop("const")]
    if "items" in result:
        result["items"] = _structural(result["items"])
    if "properties" in result:
        result["properties"] = {name: _structural(s) for name, s in node["properties"].items()}
    match result.pop("additionalProperties", False):
        case True:
            result["x-kubernetes-preserve-unknown-fields"] = True
        case dict(values):
            result["additionalProperties"] = _structural(values)
    return result


def crd(resource: type[Resource]) -> Json:
    schema = _structural(inlined_schema(resource))
    name = {"type": "string", "maxLength": 253}
    schema["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object", "properties": {"name": name}},
    }
    schema["required"] = ["spec"]
    if rules := [*schema.get(RULES, []), *resource.server_rules()]:
        schema[RULES] = rules
    version = {
        "name": kinds.VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}} if "status" in schema["properties"] else {},
        "additionalPrinterColumns": [
            {"name": c.name, "type": c.type, "jsonPath": c.path, "priority": int(c.wide)}
            for c in resource.columns
        ],
        "schema": {"openAPIV3Schema": schema},
    }
    api = resource.api
    spec = {
        "group": kinds.GROUP,
        "scope": "Namespaced" if api.namespaced else "Cluster",
        "names": {
            "kind": api.name,
            "plural": api.plural,
            "singular": api.name.lower(),
            "shortNames": list(resource.short_names),
            "categories": ["gryvia"],
        },
        "versions": [version],
    }
    return kinds.CRD.manifest({"name": f"{api.plural}.{kinds.GROUP}"}, spec=spec)


def all_crds() -> list[Json]:
    return [crd(resource) for resource in RESOURCES]
