import shutil
from pathlib import Path

from tools.generate import FOLDERS, TEMPLATES, drift

ROOT = Path(__file__).parents[3]


def test_the_committed_files_match_the_models():
    assert list(drift(ROOT)) == [], "run `make generate`"


def test_an_edited_a_missing_and_a_stray_file_are_all_drift(tmp_path):
    for folder in (*FOLDERS, TEMPLATES, "docs/reference"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    edited, missing = sorted((tmp_path / "crds").iterdir())[:2]
    stray = tmp_path / "docs/schemas/old.json"
    edited.write_text(edited.read_text().replace("maximum: 100\n", "maximum: 101\n"))
    missing.unlink()
    stray.touch()

    assert set(drift(tmp_path)) == {edited, missing, stray}
