"""Certificates and credential plugins for a test's kubeconfig."""

import json
import secrets
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

EXEC_API = "client.authentication.k8s.io/v1"


class Certificate(NamedTuple):
    file: Path
    key: Path

    @property
    def exec_status(self):
        return {"clientCertificateData": self.file.read_text(), "clientKeyData": self.key.read_text()}


def issue(folder, name, signer=None, group="tests", hosts=None, authority=False):
    made = Certificate(folder / f"{name}.crt", folder / f"{name}.key")
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
    ]
    command += ["-subj", f"/CN={name}/O={group}", "-keyout", made.key, "-out", made.file]
    command += [
        "-set_serial",
        str(secrets.randbits(60)),
        "-addext",
        f"basicConstraints=critical,CA:{str(authority).upper()}",
    ]
    if hosts:
        command += ["-addext", f"subjectAltName={hosts}"]
    if signer:
        command += ["-CA", signer.file, "-CAkey", signer.key]
    subprocess.run(command, check=True, capture_output=True)
    return made


def exec_credential(**status):
    return json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status})


def plugin(code, **fields):
    """A kubeconfig's user whose plugin runs this Python."""
    config = {"apiVersion": EXEC_API, "command": sys.executable, "args": ["-Sc", code], "interactiveMode": "Never"}
    return {"exec": config | fields}
