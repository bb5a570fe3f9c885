"""The manual's links lead somewhere, and its configurations are ones that Offkilter takes."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from docs.reference.build import render
from offkilter.app.cli.main import cli
from offkilter.app.json_schemas import schema_of
from offkilter.app.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def configurations(page):
    blocks = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    blocks = json.loads(json.dumps(list(blocks), default=str))  # as an editor sees dates
    # Others are fragments, or another program's.
    return [each for each in blocks if isinstance(each, dict) and each.keys() <= Settings.model_fields.keys()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/[\w/-]+\.md", prose(ROOT / "README.md")))
    assert listed == {page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")}


def test_the_reference_pages_are_up_to_date():
    stale = [path.name for path, text in render().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make generated`"


def test_configurations_fit_the_schema():
    validator = Draft202012Validator(schema_of("config"))
    found = [(page.name, each) for page in PAGES for each in configurations(page)]
    assert found
    assert [(name, error.message) for name, each in found for error in validator.iter_errors(each)] == []


def test_getting_started_shows_what_replay_prints(tmp_path):
    page = ROOT / "docs/getting-started.md"
    data, config = tmp_path / "pumps.csv", tmp_path / "offkilter.yaml"
    data.write_bytes(subprocess.check_output([sys.executable, ROOT / "examples/pumps/generate.py"]))
    config.write_text(yaml.safe_dump(*configurations(page)))
    [shown] = re.findall(r"\$ offkilter replay pumps.csv\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert CliRunner().invoke(cli, ["replay", str(data), "--config", str(config)]).stdout == shown
