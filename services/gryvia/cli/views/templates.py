"""Templates and their parameters."""

from collections.abc import Sequence

from gryvia.cli.views.table import Cell, Coloured, fields, table
from gryvia.formats.parameters.templates import faults_of
from gryvia.formats.parameters.values import as_text
from gryvia.schema.template import Parameter, Template
from gryvia.wording.templates import allowed


def listing(templates: Sequence[Template]) -> list[str]:
    rows: list[list[Cell]] = [
        [
            it.name,
            it.spec.category,
            it.spec.defaults.framework,
            Coloured("no", "red") if faults_of(it) else "yes",
            it.status.instantiated_jobs if it.status else None,
            ",".join(parameter.name for parameter in it.spec.parameters),
            it.spec.description,
        ]
        for it in templates
    ]
    headers = ["NAME", "CATEGORY", "FRAMEWORK", "VALID", ">JOBS", "PARAMETERS", "DESCRIPTION"]
    return table(headers, rows)


def describe(template: Template) -> list[str]:
    spec, faults = template.spec, faults_of(template)
    lines = fields(
        [
            ("Name", template.name),
            ("Description", spec.description),
            ("Category", spec.category),
            ("Tags", ", ".join(spec.tags)),
            ("Valid", Coloured(f"no: {'; '.join(faults)}", "red") if faults else "yes"),
            ("Jobs", template.status.instantiated_jobs if template.status else None),
            ("Image", spec.defaults.image),
            ("Command", " ".join([*spec.defaults.command, *spec.defaults.args])),
        ]
    )
    rows: list[list[Cell]] = [
        [it.name, it.kind, _default(it), allowed(it), it.description] for it in spec.parameters
    ]
    headers = ["PARAMETER", "TYPE", "DEFAULT", "ALLOWED", "DESCRIPTION"]
    return [*lines, "", *table(headers, rows)] if rows else lines


def _default(parameter: Parameter) -> str:
    is_needed = parameter.required and parameter.default is None
    return "(required)" if is_needed else as_text(parameter.default)
