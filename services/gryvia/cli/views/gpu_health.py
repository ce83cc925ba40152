"""The GPU nodes' health."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

from gryvia.cli.terminal import plain
from gryvia.cli.views import marks
from gryvia.cli.views.table import Cell, Coloured, table
from gryvia.insight import xids
from gryvia.insight.health import Health, HealthReport, NodeHealth
from gryvia.insight.health_rules import FIGURES, GpuFigures
from gryvia.schema.node_faults import Standing
from gryvia.wording import words

MISSING = "?"
_COLOURS = {Health.FAILING: "red", Health.WARNING: "yellow", Health.HEALTHY: "green"}
_FIGURES = [">XID", ">ECC", ">REMAPPED", ">TEMP"]


def describe(report: HealthReport, now: datetime, *, in_full: bool) -> list[str]:
    headers = ["NODE", "HEALTH", "GPU-TYPE", ">GPUS", "CONDITIONS", "STANDING", ">FAULTS"]
    parts = [table([*headers, *_FIGURES], map(_node, report.nodes))]
    for node in report.nodes:
        if in_full:
            parts += _details(node, now)
        if node.problems:
            parts.append([f"{plain(node.name)}:", *_problems(node)])
    parts.append([plain(note) for note in _notes(report)])
    return [line for part in parts if part for line in ("", *part)][1:]


def _node(node: NodeHealth) -> list[Cell]:
    conditions = [
        it.type if it.status == "True" else f"Not{it.type}"
        for it in sorted(node.conditions, key=lambda it: it.type != "Ready")
        if it.is_bad or it.type == "Ready"
    ]
    return [
        node.name,
        Coloured(node.health, _COLOURS.get(node.health)),
        node.gpu_type,
        f"{node.usable_gpus}/{node.gpus}",
        ",".join(conditions + ["Cordoned"] * node.cordoned),
        Coloured(node.standing, None if node.standing is Standing.GOOD else "yellow"),
        len(node.faults),
        *_figures(node.figures, {FIGURES[metric] for metric in node.missing}),
    ]


def _figures(gpus: Sequence[GpuFigures], lacking: set[str]) -> list[Cell]:
    """A figure that some of the GPUs lack is shown only if the others have errors to show."""

    def known(field: str) -> list[int]:
        return [value for gpu in gpus if (value := getattr(gpu, field)) is not None]

    def total(field: str) -> str:
        errors = sum(known(field))
        return str(errors) if errors or (known(field) and field not in lacking) else MISSING

    codes = ",".join(str(code) for code in sorted(set(known("xid"))) if code)
    rows = f"{total('uncorrectable_rows')}/{total('correctable_rows')}"
    return [
        codes or total("xid"),
        f"{total('double_bit_errors')}/{total('single_bit_errors')}",
        "failed" if any(known("remap_failure")) else rows,
        f"{max(known('celsius'))}C" if known("celsius") else MISSING,
    ]


def _details(node: NodeHealth, now: datetime) -> Iterator[list[str]]:
    name = node.name
    if node.conditions:
        yield table(
            ["NODE", "CONDITION", "STATUS", "REASON", "MESSAGE"],
            ([name, it.type, it.status, it.reason, it.message] for it in node.conditions),
        )
    if node.faults:
        yield table(
            ["NODE", "FAULT", "TIME", "EXPIRES-IN"],
            (
                [name, it.reason, words.clock(it.time), words.age(now, it.expires)]
                for it in node.faults
            ),
        )
    if node.figures:
        yield table(
            ["NODE", "GPU", *_FIGURES, "UUID", "ERRORS"],
            ([name, it.gpu, *_figures([it], set()), it.uuid, _xids(it)] for it in node.figures),
        )


def _xids(gpu: GpuFigures) -> str:
    return ", ".join(xids.named(code) for code in [gpu.xid, *gpu.earlier_xids] if code)


def _problems(node: NodeHealth) -> Iterator[str]:
    for action, problems in groupby(node.problems, lambda problem: problem.action):
        yield from marks.point(" ".join(problem.finding for problem in problems), action)


def _notes(report: HealthReport) -> Iterator[str]:
    if report.metrics.problem:
        yield f"No DCGM figures. {report.metrics.problem}"
        return
    yield "ECC is double-bit/single-bit errors; REMAPPED is uncorrectable/correctable rows."
    reported = [node for node in report.nodes if any(gpu.is_reported for gpu in node.figures)]
    if silent := [node.name for node in report.nodes if node not in reported]:
        yield f"DCGM reports nothing for {words.some(silent)}. Check dcgm-exporter there."
        if report.unmatched_hosts:
            yield (
                f"It reports hosts that are no nodes here: {words.some(report.unmatched_hosts)}."
                " Set the exporter's NODE_NAME to spec.nodeName."
            )
    never = [
        metric
        for metric, field in FIGURES.items()
        if any(all(getattr(gpu, field) is None for gpu in node.figures) for node in reported)
    ]
    if never:
        yield (
            f"{MISSING} is not 0. Some nodes do not report {', '.join(never)}. Add them to"
            " dcgm-exporter's counters file, if the GPUs have them."
        )
