"""A real Kubernetes API server with no nodes, and the programs that talk to it."""

import contextlib
import json
import os
import secrets
import subprocess

import yaml

from deploy.processes import Process, free_port
from deploy.programs import program
from tests.conftest import ROOT

CHART = ROOT / "helm"
NAMESPACE = "sensors"


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if result.returncode:
        raise RefusedError(result.stderr + result.stdout)
    return result.stdout


class RefusedError(Exception):
    pass


def helm(*arguments, values=None, kubeconfig=os.devnull):
    command = [program("helm"), *arguments, "--namespace", NAMESPACE, "--kubeconfig", kubeconfig]
    return run(*command, *(["--values", "-"] if values else []), input=json.dumps(values))


def render(values=None, release="plant"):
    """The chart's objects by (kind, name)."""
    documents = yaml.safe_load_all(helm("template", release, CHART, values=values))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents if each}


class ApiServer:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"

    def kubectl(self, *arguments, objects=None):
        options = ["--kubeconfig", self.kubeconfig, "--cache-dir", self.folder, "--namespace", NAMESPACE]
        return run(program("kubectl"), *options, *arguments, input=yaml.safe_dump_all(objects or []))

    def ready(self):
        with contextlib.suppress(RefusedError):
            return self.kubectl("get", "--raw", "/readyz")
        return False


@contextlib.contextmanager
def api_server(folder):
    server = ApiServer(folder)
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    token, address = secrets.token_hex(16), f"https://127.0.0.1:{port}"
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
    kubeconfig = {
        "clusters": [
            {"name": "test", "cluster": {"server": address, "certificate-authority": "certs/apiserver.crt"}}
        ],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    server.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
    server.kubeconfig.chmod(0o600)

    with contextlib.ExitStack() as stack:

        def start(name, flags):
            command = [program(name), *flags.split()]
            return stack.enter_context(Process(command, folder / f"{name}.log", cwd=folder))

        start(
            "etcd",
            f"""--data-dir=etcd --unsafe-no-fsync --initial-cluster=default={peer}
            --listen-client-urls={store} --advertise-client-urls={store}
            --listen-peer-urls={peer} --initial-advertise-peer-urls={peer}""",
        )
        start(
            "kube-apiserver",
            f"""--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={port} --cert-dir=certs --endpoint-reconciler-type=none
            --service-cluster-ip-range=10.96.0.0/24 --token-auth-file=tokens.csv --authorization-mode=RBAC
            --service-account-issuer={address} --service-account-key-file=accounts.key
            --service-account-signing-key-file=accounts.key""",
        ).wait_for(server.ready, "the API server")
        start(
            "kube-controller-manager",
            """--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false
            --controllers=deployment,replicaset,job,serviceaccount""",
        )
        server.kubectl("create", "namespace", NAMESPACE)
        restricted = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        server.kubectl("label", "namespace", NAMESPACE, *restricted)
        yield server
