"""Whether the cluster serves Gryvia's kinds, with all the fields and rules of this version."""

import json
from collections.abc import Iterator

from gryvia.client.api import Api
from gryvia.client.doctor.findings import Patient, Result, listed, ok, problem, unchecked, warning
from gryvia.client.doctor.installation import own_version
from gryvia.client.errors import ConfigError, ForbiddenError, NotFoundError
from gryvia.schema import kinds
from gryvia.schema.crds import all_crds
from gryvia.schema.kinds import Json, Kind


def check(patient: Patient) -> Iterator[Result]:
    api = patient.link.api
    fix = patient.how_to_reinstall()
    wanted = {crd["metadata"]["name"]: crd for crd in all_crds()}
    served = _served(api)
    if missing := [name for name in wanted if name not in served]:
        yield problem(f"The cluster lacks {listed(missing)}.", fix)
    try:
        stored = {name: api.get(kinds.CRD, None, name) for name in wanted if name in served}
    except ForbiddenError:
        there = len(wanted) - len(missing)
        yield unchecked(f"{there} are there, but you may not read whether they are up to date.")
        return
    outdated = {name: gap for name, crd in stored.items() if (gap := lacking(crd, wanted[name]))}
    for name, gap in outdated.items():
        message = f"The CRD {name} differs from version {own_version()}'s in {listed(gap)}."
        if patient.installation.version in ("", own_version()):
            yield problem(message, fix)
        else:  # they may well be right for the services that run there
            yield warning(message, "Check again with the CLI of the cluster's version.")
    if not (missing or outdated):
        yield ok(f"All {len(wanted)} are there, and up to date.")


def is_served(api: Api, kind: Kind) -> bool:
    return f"{kind.plural}.{kind.group}" in _served(api, kind.api_version)


def _served(api: Api, api_version: str = kinds.API_VERSION) -> set[str]:
    """From discovery, which every user may read."""
    try:
        listing = json.loads(b"".join(api.lines(f"/apis/{api_version}", {})))
    except (ConfigError, NotFoundError):
        return set()
    group = api_version.partition("/")[0]
    return {f"{resource['name']}.{group}" for resource in listing["resources"]}


def lacking(stored: Json, wanted: Json) -> list[str]:
    """The outermost fields whose type, limits or rules the stored CRD does not have as wanted."""
    (new,) = wanted["spec"]["versions"]
    old = next((it for it in stored["spec"]["versions"] if it["name"] == new["name"]), None)
    if not old:
        return ["versions"]
    gap = list(_differences(old["schema"]["openAPIV3Schema"], new["schema"]["openAPIV3Schema"], ""))
    return gap if old.get("subresources", {}) == new["subresources"] else ["subresources", *gap]


def _differences(old: Json | None, new: Json, path: str) -> Iterator[str]:
    if old is None or _own_rules(old) != _own_rules(new):
        yield path.removeprefix(".") or "its root"
        return
    for name, field in new.get("properties", {}).items():
        yield from _differences(old.get("properties", {}).get(name), field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in new:
            yield from _differences(old.get(key), new[key], path)


def _own_rules(schema: Json) -> Json:
    inner = ("properties", "items", "additionalProperties", "description")
    return {key: value for key, value in schema.items() if key not in inner}
