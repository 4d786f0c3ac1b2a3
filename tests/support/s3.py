"""A real S3-compatible server on loopback: SeaweedFS, which conda-forge has."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

import pytest
from support.ports import free_port


@contextmanager
def s3_server(folder):
    """Gives the variables that reach it. It has a bucket ``board``."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS (weed) on PATH")
    roles = [f"{role}.port{kind}" for role in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = {role: free_port() for role in roles}
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    keys = {"AWS_ACCESS_KEY_ID": "example", "AWS_SECRET_ACCESS_KEY": "example-secret"}
    folder.mkdir()
    command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.volumeSizeLimitMB=64", "-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.peers=none"]
    command += [f"-{role}={port}" for role, port in ports.items()]
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        command,
        cwd=folder,
        stdout=quiet,
        stderr=quiet,
        env=keys | {"PATH": ""},
        executable=shutil.which("weed"),
    )
    try:
        deadline = time.monotonic() + 90
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                urlopen(
                    Request(f"http://127.0.0.1:{ports['filer.port']}/buckets/board/.made", b"x", method="PUT")
                ).close()
                socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                break
            time.sleep(0.1)
        else:
            pytest.fail("SeaweedFS did not start")
        yield keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}
    finally:
        process.kill()
        process.wait()
