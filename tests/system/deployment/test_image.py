import base64
import itertools
import json
import time

import pytest
from confluent_kafka import Producer

from deploy.processes import free_port, wait_for
from offkilter.app.simulator.fleet import Fleet
from offkilter.models.options import SECOND
from tests.agents.alerts.services import BoltCloud, Twilio
from tests.system.deployment.kubernetes import render
from tests.system.deployment.pods import Image, Pod
from tests.system.stream.pipeline import write_csv

pytestmark = pytest.mark.timeout(900)  # building the image compiles every kernel

SECRETS = {"twilio": {"auth-token": "twilio-secret"}, "bolt": {"api-key": "bolt-secret"}}
POLL_SECONDS = 1


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def start(image, tmp_path, spawn):
    """Starts the pods of one workload."""
    numbers = itertools.count()

    def start_pods(objects, workload, **given):
        spec = workload["spec"]
        return [
            Pod(image, spec["template"]["spec"], objects, tmp_path / f"pod-{next(numbers)}", spawn, **given)
            for _ in range(spec.get("replicas", 1))
        ]

    return start_pods


def kernels(folder):
    return {file.relative_to(folder) for file in folder.rglob("*.nbc")}


def test_the_chart_s_pods_poll_once_and_text_once_without_compiling(image, start, kafka, name, tmp_path):
    with Twilio() as twilio, BoltCloud() as bolt:
        phone = {key: value for key, value in twilio.channel().items() if key != "auth_token"}
        config = {
            "http": {"port": free_port()},
            "topics": {"partitions": 2},
            "sources": [{"topic": f"{name}.sensors"}],
            "alerts": {
                "channels": {"phone": phone},
                "routes": [{"to": "phone", "match": {"device": "probe-1"}, "group": {"wait": "0s"}}],
            },
            "bolt": {"url": bolt.url, "plan": "pro", "poll": [{"device": "BOLT1", "every": POLL_SECONDS}]},
        }
        secrets = {secret: {"existingSecret": secret} for secret in SECRETS}
        values = {"broker": kafka, "config": config, "secrets": secrets, "alert": {"replicas": 2}}
        values["backup"] = {"enabled": True, "volume": {"persistentVolumeClaim": {"claimName": "backups"}}}
        objects = render(values, release=name)
        helm_test = {"spec": {"template": next(each for (kind, _), each in objects.items() if kind == "Pod")}}
        (too_early,) = start(objects, helm_test, secrets=SECRETS)
        assert too_early.process.wait(120) == 1 and "no worker has the score role" in too_early.process.output

        workloads = [each for (kind, _), each in objects.items() if kind == "Deployment"]
        pods = [pod for workload in workloads for pod in start(objects, workload, secrets=SECRETS)]
        assert len(pods) == 3
        for pod in pods:
            pod.pass_probes()

        fleet = Fleet(1, kinds=["probe"], step=SECOND, start=int(time.time() - 400) * SECOND, fault_rate=0)
        messages = list(fleet.messages(400))
        key, last = messages[-1]
        messages[-1] = key, json.dumps(json.loads(last) | {"value": 90})
        producer = Producer({"bootstrap.servers": kafka})
        for key, value in messages:
            producer.produce(f"{name}.sensors", value, key)
        assert producer.flush(60) == 0

        wait_for(lambda: twilio.texts, "an SMS")
        polled = len(bolt.requests)
        wait_for(lambda: len(bolt.requests) >= polled + 5, "five more polls")
        polls = bolt.requests[polled : polled + 5]

        (backups := tmp_path / "backups").mkdir()
        (cron,) = (each for (kind, _), each in objects.items() if kind == "CronJob")
        (backup,) = start(objects, cron["spec"]["jobTemplate"], claims={"backups": backups})
        (check,) = start(objects, helm_test, secrets=SECRETS)
        assert (backup.process.wait(300), check.process.wait(120)) == (0, 0)
        assert "1 open incident of" in backup.process.output and len(list(backups.glob("*.backup"))) == 1
        assert "Workers: 1 ingest, 1 score, 2 alert" in check.process.output

    assert len(twilio.texts) == 1 and "probe-1" in twilio.texts[0]
    credentials = base64.b64encode(b"AC1:twilio-secret").decode()
    assert twilio.requests[0].headers["Authorization"] == f"Basic {credentials}"
    assert {poll.path for poll in polls} == {"/remote/bolt-secret/analogRead"}
    assert polls[-1].at - polls[0].at > 2.5 * POLL_SECONDS  # two pollers would take half of the four gaps

    assert kernels(image.prefix / "kernels")
    for pod in pods:
        assert "offkilter_ready 1" in pod.get("/metrics")[1]
        assert kernels(pod.folders["/tmp"] / "kernels") == kernels(image.prefix / "kernels")
        assert all(json.loads(line)["message"] for line in pod.process.output.splitlines())
        assert "-secret" not in pod.process.output


def test_the_training_job_writes_the_bundle_that_its_rules_name(start, tmp_path):
    """The DBN is trained with NumPy alone, so the workers' image can stand in for the training one."""
    claims = {"models": tmp_path / "models", "history": tmp_path / "history"}
    for folder in claims.values():
        folder.mkdir()
    write_csv(claims["history"] / "past.csv", (value for _, value in Fleet(1, kinds=["pump"]).messages(300)))
    values = {
        "config": {"rules": [{"scorers": {"dbn": {"bundle": "/bundles/pump"}}}]},
        "bundles": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}},
        "training": {
            "enabled": True,
            "data": {"persistentVolumeClaim": {"claimName": "history"}},
            "args": ["/data/past.csv"],
        },
    }
    objects = render(values)
    (job,) = (each for (kind, _), each in objects.items() if kind == "Job")
    (pod,) = start(objects, job, claims=claims)
    assert pod.process.wait(600) == 0
    assert list((claims["models"] / "pump").glob("*.safetensors"))
