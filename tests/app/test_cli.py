import tomllib

from tests.conftest import ROOT


def test_it_tells_its_version(offkilter):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert offkilter.run("--version").stdout == f"offkilter {project['version']}\n"
