"""The admission policy that denies a new job which its quota can never allow.

The API server runs it once for each GryviaQuota. It is `scheduling.limits.never_allowed` in CEL,
and leans to yes: what it cannot judge, it leaves to the quota-operator.
"""

from gryvia.schema import gpu_types, kinds
from gryvia.schema.gpus import HAMI
from gryvia.schema.kinds import Json

NAME = "gryvia-quotas"
EVERY_QUOTA = {"selector": {}, "parameterNotFoundAction": "Allow"}

_LIMITS = "params.spec.?gpuQuota"
_GANG = "object.spec.distributed"
_MEMORY = f"r'^-({gpu_types.MEMORY.pattern})$'"
_PACKAGING = f"r'^({gpu_types.MAKER_OR_PACKAGING.pattern})$'"


def _prefixes(names: str) -> str:
    """Spells types so that one covers those that start with it: '', 'A100-' and 'A100-80G'.

    CEL has no `let`, so each step is a `map`. Only a word after the first can be a memory size.
    """
    steps = [
        "it.upperAscii()",
        f"it.substring(0, size(it) - size(it.find(r'{gpu_types.PARTITIONING.pattern}')))",
        f"it.findAll('[^-_ ]+').filter(word, !word.matches({_PACKAGING})).join('-')",
        "it.findAll('-?[^-]+')",
        f"it.filter(word, !word.matches({_MEMORY})).join().replace('-', '') + '-' +"
        f" it.filter(word, word.matches({_MEMORY})).map(word, word.find('[0-9]+') + 'G')"
        ".join().find('[0-9]+G$')",
    ]
    spelled = "[name]" + "".join(f".map(it, {step})" for step in steps) + "[0]"
    return f"{names}.map(name, name.lowerAscii() in ['', 'any'] ? '' : {spelled})"


_VARIABLES = {
    "asked": "object.spec.?gpuType.orValue('') != '' ? [object.spec.gpuType]"
    " : object.spec.?gpuTypes.orValue([])",
    "allowedNames": f"{_LIMITS}.?allowedGPUTypes.orValue([])",
    "perType": f"{_LIMITS}.?perType.orValue([])",
    # With roles, `gpus` is at most the total, rounded up; but it takes MiB as part of a usual card.
    "rolesAskForMiB": "object.spec.roles.exists(role,"
    " (role.template.?spec.?containers.orValue([])"
    " + role.template.?spec.?initContainers.orValue([]))"
    f".exists(it, it.?resources.?limits[?'{HAMI.memory}'].hasValue()"
    f" || it.?resources.?requests[?'{HAMI.memory}'].hasValue()))",
    # Of a GPU, the least thousandths: a share's memory, and a slice, weigh more on a small card.
    "part": "has(object.spec.roles) ? (variables.rolesAskForMiB ? 0 : 1000)"
    " : has(object.spec.gpuShare) ? [object.spec.gpuShare.?cores.orValue(0) * 10, 1].max()"
    " : has(object.spec.migProfile) ? int(object.spec.migProfile.substring(0, 1)) * 1000 / 7"
    " : 1000",
    "thousandths": "variables.part * ("
    "!has(object.spec.roles) && object.spec.?distributed.?enabled.orValue(false)"
    f" ? {_GANG}.?nodes.orValue(1) * {_GANG}.?gpusPerNode.orValue(object.spec.gpus)"
    " : object.spec.gpus)",
    "wanted": f"size(variables.asked) == 0 ? [''] : {_prefixes('variables.asked')}",
    "allowed": f"size(variables.allowedNames) == 0 ? [''] : {_prefixes('variables.allowedNames')}",
    "tooSmall": "variables.perType.filter(it,"
    " has(it.maxGPUs) && it.maxGPUs * 1000 < variables.thousandths)",
    "closed": _prefixes("variables.tooSmall.map(it, it.gpuType)"),
    # Beyond ASCII, CEL and Python disagree on cases and spaces; so they do on a name without model.
    "typesAreClear": "(variables.asked + variables.allowedNames).all(it, it.matches('^[ -~]*$'))"
    " && !(variables.wanted + variables.allowed + variables.closed).exists(it, it.startsWith('-'))",
    "tooMany": "'The job asks for '"
    " + (has(object.spec.migProfile) || object.spec.?gpuShare.?memory.hasValue()"
    " || has(object.spec.roles) ? 'at least ' : '')"
    " + string(double(variables.thousandths) / 1000.0)"
    " + (variables.thousandths == 1000 ? ' GPU' : ' GPUs')"
    " + ', and quota ' + params.metadata.name + ' allows '",
}


def _some_type(also: str) -> str:
    """Some type is both wanted and allowed, and `also` holds of the two."""
    return (
        "variables.thousandths == 0 || !variables.typesAreClear"
        " || variables.wanted.exists(wanted, variables.allowed.exists(allowed,"
        f" (wanted.startsWith(allowed) || allowed.startsWith(wanted)) && {also}))"
    )


def _at_most(field: str, scope: str) -> Json:
    limit = f"params.spec.gpuQuota.{field}"
    return {
        "expression": f"!{_LIMITS}.?{field}.hasValue() || variables.thousandths <= {limit} * 1000",
        "messageExpression": f"variables.tooMany + string({limit})"
        f" + ' {scope} ({field}). Ask for fewer.'",
    }


_IS_CLOSED = "variables.closed.exists(it, wanted.startsWith(it) || allowed.startsWith(it))"
_VALIDATIONS = [
    {
        "expression": _some_type("true"),
        "messageExpression": "'The job asks for '"
        """ + variables.asked.map(it, '"' + it + '"').join(' or ')"""
        " + ', and quota ' + params.metadata.name + ' allows only '"
        " + variables.allowedNames.join(', ') + ' (allowedGPUTypes). Choose one of those.'",
        "message": "The job asks for a GPU type that its quota does not allow (allowedGPUTypes).",
    },
    _at_most("maxGPUsPerJob", "per job"),
    _at_most("maxGPUs", "in all"),
    {
        "expression": _some_type(f"!{_IS_CLOSED}"),
        "messageExpression": "variables.tooMany"
        " + variables.tooSmall.map(it, string(it.maxGPUs) + ' of ' + it.gpuType).join(', ')"
        " + ' (perType). Ask for fewer.'",
    },
]


def plain(refusal: str) -> str:
    """A denial by this policy without the API server's preamble; any other refusal as it is."""
    return refusal.rpartition(f"with binding '{NAME}' denied request: ")[2]


def policy_spec(new_jobs: Json) -> Json:
    """`new_jobs` is the rule that matches the creation of a job."""
    is_its_quota = "request.namespace in params.spec.?namespaces.orValue([])"
    return {
        "failurePolicy": "Ignore",
        "paramKind": {"apiVersion": kinds.QUOTA.api_version, "kind": kinds.QUOTA.name},
        "matchConstraints": {"resourceRules": [new_jobs]},
        "matchConditions": [
            {"name": "its-quota", "expression": is_its_quota},
            {"name": "runs-here", "expression": "!has(object.spec.colony)"},
        ],
        "variables": [{"name": name, "expression": cel} for name, cel in _VARIABLES.items()],
        "validations": _VALIDATIONS,
    }
