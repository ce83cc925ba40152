"""Writes the files that derive from the models. With `--check`, fails if any is out of date."""

import json
import sys
from pathlib import Path

from gryvia.ai_operator.settings import OperatorSettings
from gryvia.bus_keeper.keeper import KeeperSettings
from gryvia.checkpoint_guard.settings import GuardSettings
from gryvia.console.settings import ConsoleSettings
from gryvia.cost_meter.settings import MeterSettings
from gryvia.job_adapter.settings import AdapterSettings
from gryvia.runtime.settings import PREFIX, Settings
from gryvia.schema import reference
from gryvia.schema.crds import all_crds
from tools.chart_templates import as_yaml, chart_templates

# All that is in these is generated. docs/reference also has pages that are written by hand.
FOLDERS = ("crds", "docs/schemas")
TEMPLATES = "deploy/helm/gryvia/templates"


def generated() -> dict[str, str]:
    files = {}
    for crd in all_crds():
        name = f"{crd['spec']['group']}_{crd['spec']['names']['plural']}"
        text = as_yaml(crd)
        files[f"crds/{name}.yaml"] = f"# Generated from the models by `make generate`.\n{text}"
    for name, schema in reference.json_schemas().items():
        files[f"docs/schemas/{name}.json"] = json.dumps(schema, indent=1) + "\n"
    files |= {f"{TEMPLATES}/{name}.yaml": text for name, text in chart_templates().items()}
    sections = {
        "Every service": Settings,
        "ai-operator": OperatorSettings,
        "cost-meter": MeterSettings,
        "checkpoint-guard": GuardSettings,
    }
    return files | {
        "docs/reference/resources.md": reference.resources_page(),
        "docs/reference/bus.md": reference.bus_page(),
        "docs/reference/settings.md": reference.settings_page(
            PREFIX,
            sections
            | {
                "job-adapter, besides the first three and the namespaces": AdapterSettings,
                "console, besides the first three and the namespaces": ConsoleSettings,
                "bus-keeper, besides the first three of every service": KeeperSettings,
            },
        ),
    }


def drift(root: Path) -> dict[Path, str | None]:
    """What each stale file should hold; None for one that nothing generates."""
    found = {path: None for folder in FOLDERS for path in (root / folder).glob("*")}
    wanted = found | {root / name: text for name, text in generated().items()}
    return {
        path: text
        for path, text in wanted.items()
        if not path.exists() or path.read_text("utf-8") != text
    }


def main() -> None:
    root = Path(__file__).parents[1]
    stale = drift(root)
    if "--check" in sys.argv and stale:
        names = ", ".join(str(path.relative_to(root)) for path in stale)
        sys.exit(f"These differ from the models: {names}. Run `make generate`.")
    for path, text in stale.items():
        if text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
