import json
from pathlib import Path

import pytest

from deploy.programs import program
from offkilter.app.settings import load_settings
from tests.conftest import ROOT
from tests.system.deployment.kubernetes import run


@pytest.fixture(scope="module")
def services():
    compose = [program("docker-compose"), "--file", ROOT / "deploy/compose.yaml"]
    return json.loads(run(*compose, "config", "--format", "json"))["services"]


def test_its_ports_are_on_loopback_and_its_files_exist(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert all(Path(volume["source"]).is_dir() for volume in volumes if volume["type"] == "bind")


@pytest.mark.parametrize("service", ["worker", "alert", "simulator"])
def test_offkilter_takes_its_commands_and_variables(services, service, offkilter, monkeypatch):
    build, environment = services[service]["build"], services[service]["environment"]
    assert Path(build["context"], build["dockerfile"]).is_file()
    offkilter.run(*services[service]["command"], "--help")
    for variable, value in environment.items():
        if value is not None:
            monkeypatch.setenv(variable, value)
    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"://{load_settings().broker}," in listeners


def test_alertmanager_takes_its_configuration():
    amtool = program("prometheus-alertmanager").with_name("amtool")
    assert "SUCCESS" in run(amtool, "check-config", ROOT / "deploy/alertmanager/alertmanager.yml")


def test_the_workflow_is_valid():
    assert run(program("actionlint"), ROOT / ".github/workflows/test.yml") == ""
