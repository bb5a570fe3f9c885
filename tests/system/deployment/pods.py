"""What a container engine and a kubelet would do with the image and a pod, done with local processes."""

import json
import os
import random
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.request import urlopen

from deploy.programs import program
from tests.conftest import ROOT
from tests.system.deployment.kubernetes import run

DOCKERFILE = ROOT / "deploy/image/Dockerfile"
PREFIX = "/opt/offkilter"


class Image:
    """Runs the Dockerfile's install step on its build context, with `prefix` standing for /opt/offkilter."""

    def __init__(self, folder):
        self.prefix = folder / "offkilter"
        text = DOCKERFILE.read_text().replace("\\\n", " ").replace(PREFIX, str(self.prefix))

        def instruction(pattern):
            return re.search(f"^{pattern}$", text, re.MULTILINE)[1]

        variables = instruction("ENV (.*)").replace("$PATH", os.defpath)
        self.env = dict(pair.split("=", 1) for pair in shlex.split(variables))
        self.entrypoint = json.loads(instruction("ENTRYPOINT (.*)"))
        self.user = int(instruction(r"USER (\d+):\d+"))

        context = folder / "source"
        for allowed in re.findall("^!(.*)", Path(f"{DOCKERFILE}.dockerignore").read_text(), re.MULTILINE):
            for path in ROOT.glob(allowed):
                copy = context / path.relative_to(ROOT)
                copy.parent.mkdir(parents=True, exist_ok=True)
                if path.is_dir():
                    shutil.copytree(path, copy, ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    shutil.copy(path, copy)
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | self.env | {"PATH": tools, "HOME": str(Path.home())}
        run("sh", "-c", instruction(r"FROM source AS build\nRUN \S+ (.*)"), cwd=context, env=env)
        shutil.rmtree(context)


class Pod:
    """The pod's one container, as its user, on a read-only root with the pod's volumes.

    `secrets` are the cluster's Secrets, and `claims` the folders that stand for its volume claims.
    Each pod has a loopback address of its own.
    """

    def __init__(self, image, spec, objects, folder, spawn, secrets=None, claims=None):
        (self.container,) = spec["containers"]
        self.address = f"127.{random.randint(1, 254)}.{random.randint(1, 254)}.{random.randint(1, 254)}"
        self.folders = {}
        user = spec["securityContext"]["runAsUser"]
        assert user == image.user and self.container["securityContext"]["readOnlyRootFilesystem"]

        sandbox = ["--unshare-user", "--uid", user, "--gid", user, "--die-with-parent", "--chdir", "/"]
        mounts = {mount["mountPath"]: mount for mount in self.container["volumeMounts"]}
        for path in Path("/").iterdir():
            if path.exists() and str(path) not in (*mounts, "/tmp", "/dev"):
                sandbox += ["--ro-bind", path, path]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for path, mount in mounts.items():
            volume = volumes[mount["name"]]
            if claim := volume.get("persistentVolumeClaim"):
                self.folders[path] = claims[claim["claimName"]]
            else:
                self.folders[path] = folder / mount["name"]
                _fill(self.folders[path], volume, objects, secrets)
            sandbox += ["--ro-bind" if mount.get("readOnly") else "--bind", self.folders[path], path]
        sandbox += [
            "--ro-bind",
            image.prefix,
            image.prefix,
            "--dev",
            "/dev",
            "--remount-ro",
            "/",
            "--clearenv",
        ]

        env = image.env | {variable["name"]: variable["value"] for variable in self.container["env"]}
        for variable, value in (env | {"OFFKILTER_HTTP__HOST": self.address}).items():
            sandbox += ["--setenv", variable, value]
        self.process = spawn(program("bwrap"), *sandbox, *image.entrypoint, *self.container["args"])

    def get(self, path, port="http"):
        (number,) = (each["containerPort"] for each in self.container["ports"] if each["name"] == port)
        with urlopen(f"http://{self.address}:{number}{path}", timeout=30) as response:
            return response.status, response.read().decode()

    def pass_probes(self):
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            self.process.wait_for(lambda kind=kind: self.get(**self.container[kind]["httpGet"]), kind)


def _fill(folder, volume, objects, secrets):
    folder.mkdir(parents=True)
    sources = volume["projected"]["sources"] if "projected" in volume else [volume]
    for source in sources:
        if reference := source.get("configMap"):
            data = objects["ConfigMap", reference["name"]]["data"]
        elif reference := source.get("secret"):
            data = secrets[reference["name"]]
        else:
            assert "emptyDir" in source
            continue
        for item in reference["items"]:
            (folder / item["path"]).write_text(data[item["key"]])
