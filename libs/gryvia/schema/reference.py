"""The JSON Schemas of the bus, and the reference pages, derived from the models."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from gryvia.schema import budget_events, commands, outlook, pod_fields, subjects, subscriptions
from gryvia.schema.crds import RESOURCES, RULES, inlined_schema
from gryvia.schema.events import CATALOGUE, TYPE_PREFIX, Event, SliceName
from gryvia.schema.kinds import API_VERSION, Json

DIALECT = "https://json-schema.org/draft/2020-12/schema"
NOTICE = "<!-- Generated from the models by `make generate`. -->"
_MESSAGES: dict[str, type[BaseModel]] = {
    "submit": commands.Submit,
    "cancel": commands.Cancel,
    "replay": commands.Replay,
    "reply": commands.Reply,
    "why": outlook.WhyQuery,
    "preview": outlook.PreviewQuery,
    "queue": outlook.QueueQuery,
    "answer": outlook.Answer,
    "subscription": subscriptions.SubscriptionRequest,
    "subscription-reply": subscriptions.SubscriptionReply,
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "maxItems": "up to {} items",
    "maxProperties": "up to {} entries",
}


def json_schemas() -> dict[str, Json]:
    """By name: one for each slice's events, and one for each request and reply."""
    schemas = {f"{name}-event": _event_schema(name) for name in SliceName}
    schemas["budget-event"] = inlined_schema(budget_events.BudgetEvent)
    schemas |= {name: inlined_schema(model) for name, model in _MESSAGES.items()}
    schemas["reply"]["properties"]["events"]["items"] = {
        "anyOf": [{"$ref": f"{name}-event.json"} for name in SliceName]
    }
    return {name: {"$schema": DIALECT, **schema} for name, schema in schemas.items()}


def _event_schema(name: SliceName) -> Json:
    schema = inlined_schema(Event)
    schema["properties"]["type"]["enum"] = [TYPE_PREFIX + kind for kind in CATALOGUE[name].events]
    data = schema["properties"]["data"]
    for other in set(SliceName) - {name}:
        if name is SliceName.JOB:
            data["properties"][other] = _loose(f"In `deleted`: `status.{other}`, as last stored.")
        else:
            del data["properties"][other]
    data["properties"]["slice"] = {"const": str(name)}
    data["required"] = [*data["required"], str(name)]
    return schema


def _loose(description: str) -> Json:
    return {"type": "object", "description": description}


def resources_page() -> str:
    lines = [NOTICE, "# Resources", f"All are `{API_VERSION}`. Their definitions are in `crds/`."]
    for resource in RESOURCES:
        schema, api = inlined_schema(resource), resource.api
        scope = "Namespaced" if api.namespaced else "Cluster-wide"
        lines += [f"## {api.name}", f"{schema['description']} {scope}."]
        for part in ("spec", "status"):
            if node := schema["properties"].get(part):
                lines += [f"### {api.name} {part}", node.get("description", ""), _fields(node)]
        rules = [*_rules(schema, ""), *(rule["message"] for rule in resource.server_rules())]
        if rules:
            refusals = "\n".join(f"- {rule}" for rule in rules)
            lines += [f"### {api.name} rules", "The API server refuses these:", refusals]
    return _page(lines)


def bus_page() -> str:
    subject = subjects.event("<namespace>", "<job>", "<type>")
    events = (
        (f"`{kind}`", publisher.service, f"[{name}](../schemas/{name}-event.json)", meaning)
        for name, publisher in CATALOGUE.items()
        for kind, meaning in publisher.events.items()
    )
    envelope = inlined_schema(Event)
    for name in set(SliceName) - {SliceName.JOB}:
        state = _loose(f"As `status.{name}`, with this entry alone. In `deleted`, with all.")
        envelope["properties"]["data"]["properties"][name] = state
    attempts = envelope["properties"]["data"]["properties"]["job"]["properties"]["attempts"]
    attempts["items"] = {"type": "object"}
    lines = [
        NOTICE,
        "# Events and commands",
        "[Events for outside tools](events.md) explains how to use these.",
        "## Events",
        f"Events are on `{subject}`, in the JetStream stream `{subjects.STREAM}`.",
        _table(("Type", "From", "Slice and schema", "Meaning"), events),
        "Each is a structured CloudEvents 1.0 message:",
        _fields(envelope),
        *_budget_events(),
    ]
    headings: dict[str, str] = {
        "submit": f"`{subjects.command('<namespace>', 'submit')}`",
        "cancel": f"`{subjects.command('<namespace>', 'cancel')}`",
        "replay": f"`{subjects.query('<namespace>', 'replay')}`",
        "reply": "Replies",
        **{each: f"`{subjects.query('<namespace>', each)}`" for each in subjects.QUESTIONS},
        "answer": "Answers about waiting jobs",
        "subscription": f"`{subjects.subscription('<scope>', '<name>')}`",
        "subscription-reply": "Replies about subscriptions",
    }
    for key, model in _MESSAGES.items():
        schema = inlined_schema(model)
        if key == "reply":
            schema["properties"]["events"]["items"] = {"type": "object"}
        about = f"{schema['description']} ([schema](../schemas/{key}.json))"
        lines += [f"## {headings[key]}", about, _fields(schema)]
    return _page(lines)


def _budget_events() -> list[str]:
    subject = subjects.cluster_event("<budgets or quotas>", "<name>", "<type>")
    data = inlined_schema(budget_events.BudgetEventData)
    data["properties"]["status"]["properties"] = {}
    meanings = ((f"`{kind}`", meaning) for kind, meaning in budget_events.CATALOGUE.items())
    return [
        "## Budget events",
        f"The {budget_events.PUBLISHER} publishes these on `{subject}`, in the same stream. A dot"
        " in the name becomes an underscore. [Schema](../schemas/budget-event.json).",
        _table(("Type", "Meaning"), meanings),
        "They have the same envelope, with this `data`:",
        _fields(data),
    ]


def settings_page(prefix: str, sections: dict[str, type[BaseModel]]) -> str:
    """Each section lists the settings that the ones before it lack."""
    lines = [NOTICE, "# Settings", "A service reads its settings from its environment."]
    listed: set[str] = set()
    for heading, model in sections.items():
        schema = inlined_schema(model)
        fields = {prefix + k.upper(): v for k, v in schema["properties"].items() if k not in listed}
        required = [prefix + name.upper() for name in schema.get("required", [])]
        lines += [f"## {heading}", _fields({"properties": fields, "required": required})]
        listed |= set(schema["properties"])
    return _page(lines)


def _page(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = (header, ("---",) * len(header), *rows)
    return "\n".join("| " + " | ".join(" ".join(c.split()) for c in row) + " |" for row in lines)


def _fields(schema: Json) -> str:
    return _table(("Field", "Type", "Default", "Meaning"), _rows(schema, ""))


def _rows(schema: Json, prefix: str) -> Iterator[tuple[str, ...]]:
    for name, field in schema.get("properties", {}).items():
        default = "required" if name in schema.get("required", []) else _value(field.get("default"))
        yield f"`{prefix}{name}`", _type(field), default, field.get("description", "")
        inner = field.get("items", field)
        if not hasattr(pod_fields, inner.get("title", "")):  # Kubernetes documents those
            yield from _rows(inner, f"{prefix}{name}{'[]' if 'items' in field else ''}.")


def _type(field: Json) -> str:
    if values := field.get("enum", [field["const"]] if "const" in field else []):
        return ", ".join(map(_value, values))
    if field.get("format") == "date-time":
        return "time"
    kind = str(field.get("type") or _mixed_type(field)).replace("array", "list")
    bounds = [words.format(field[key]) for key, words in _BOUNDS.items() if key in field]
    return ", ".join([kind, *bounds])


def _mixed_type(field: Json) -> str:
    if field.get("x-kubernetes-preserve-unknown-fields"):
        return "string, number or boolean"
    return "quantity" if "pattern" in field else "integer or string"


def _value(value: Any) -> str:
    if value is None or value == "":
        return ""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _rules(schema: Json, prefix: str) -> Iterator[str]:
    for rule in schema.get(RULES, []):
        yield f"`{(prefix + rule['fieldPath']).lstrip('.')}`: {rule['message']}"
    for name, field in schema.get("properties", {}).items():
        yield from _rules(field.get("items", field), f"{prefix}.{name}")
