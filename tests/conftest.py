"""Fixtures that any test may use."""

import contextlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from deploy.kafka.cluster import Cluster
from deploy.processes import Process

ROOT = Path(__file__).resolve().parents[1]
OFFKILTER = Path(sys.executable).with_name("offkilter")
BROKER_VARIABLE = "TEST_KAFKA"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws from the constants in those of our modules that are loaded, which depends on the tests
# that the process has run before. No setting turns that off.
providers.is_local_module_file = lambda path: False


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_configure(config):
    for variable in [variable for variable in os.environ if variable.startswith("OFFKILTER_")]:
        del os.environ[variable]
    # On busy cores torch's threads spin as they wait for each other, and its sums depend on their number.
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nFailed: tests were skipped, and --no-skips is given.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """Workers inherit the variable, and so share one broker."""
    broker(config)


def broker(config):
    if BROKER_VARIABLE not in os.environ:
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-"))
        os.environ[BROKER_VARIABLE] = stack.enter_context(Cluster(Path(folder))).address
    return os.environ[BROKER_VARIABLE]


@pytest.fixture(scope="session")
def kafka(pytestconfig):
    """HOST:PORT of the Apache Kafka that the whole run shares. TEST_KAFKA names one that is already up."""
    return broker(pytestconfig)


@pytest.fixture(scope="session")
def shared():
    """The folder of public data, sample payloads and schemas beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip(f"needs the data and schemas in {folder}")
    return folder


@pytest.fixture
def name(request):
    """A prefix for topics and groups that no other test has."""
    return f"{re.sub(r'[^a-z0-9]+', '-', request.node.originalname.lower())[5:25]}-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def spawn(tmp_path):
    """`spawn(*command, env=...)` gives a `Process` that is killed after the test. Failures show its log."""
    started = []

    def start(*command, **options):
        log = tmp_path / f"{Path(command[0]).name}-{len(started)}.log"
        started.append(Process(command, log, **{"cwd": tmp_path, **options}))
        return started[-1]

    yield start
    for process in started:
        process.kill()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and "spawn" in getattr(item, "funcargs", {}):
        for log in sorted(item.funcargs["tmp_path"].glob("*.log")):
            report.sections.append((log.name, log.read_text(errors="replace")[-6000:]))
    return report


class Command:
    """The installed `offkilter`, run in the test's folder. `config` is a mapping, passed as a YAML file."""

    def __init__(self, folder, spawn):
        self._folder = folder
        self._spawn = spawn
        self._numbers = itertools.count()

    def run(self, *arguments, config=None, env=None, check=True, timeout=240):
        """Run to the end, and return the `CompletedProcess`, with its output as text."""
        result = subprocess.run(
            self._command(arguments, config),
            cwd=self._folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    def start(self, *arguments, config=None, **options):
        """Run in the background, and return the `Process`."""
        return self._spawn(*self._command(arguments, config), **options)

    def _command(self, arguments, config):
        command = [OFFKILTER, *map(str, arguments)]
        if config is None:
            return command
        file = self._folder / f"config-{next(self._numbers)}.yaml"
        file.write_text(yaml.safe_dump(config))
        return [*command, "--config", file]


@pytest.fixture
def offkilter(tmp_path, spawn):
    return Command(tmp_path, spawn)
