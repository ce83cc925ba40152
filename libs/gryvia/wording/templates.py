"""What a template asks for."""

from gryvia.formats.parameters.values import as_text
from gryvia.schema.template import Parameter


def allowed(parameter: Parameter) -> str:
    rules = parameter.validation
    ends = {"from": rules.min, "up to" if rules.min is None else "to": rules.max}
    bounds = [f"{word} {it:g}" for word, it in ends.items() if it is not None]
    return " ".join(filter(None, [*bounds, "|".join(map(as_text, rules.enum)), rules.pattern]))
