"""A real S3 server on the loopback: SeaweedFS."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
BUCKET, PUBLIC_BUCKET = "data", "public"
ABSENT = "SeaweedFS is needed: put `weed` on PATH, set FEEDLINE_WEED, or install micromamba"
_FETCHED = Path(__file__).parents[2] / ".seaweedfs" / "bin" / "weed"  # by the Makefile


def find_weed():
    return os.environ.get("FEEDLINE_WEED") or shutil.which("weed") or shutil.which(_FETCHED)


def free_ports(count):
    """Below the ports of outgoing connections, which could take one before its server does."""
    ports = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(20000, 32000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return list(ports)


def tied(command, **options):
    """Start a server that ends when its `stdin` is closed, and so with this process."""
    script = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"'  # 0 is its own new process group
    return subprocess.Popen(
        ["sh", "-c", script, "sh", *map(str, command)],
        stdin=subprocess.PIPE,
        start_new_session=True,
        **options,
    )


class Seaweed:
    """`client` is boto3's, straight to the server."""

    def __init__(self, folder):
        key = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
        uses = ["Read", "Write", "List"]
        identities = [
            {"name": "test", "credentials": [key], "actions": ["Admin", *uses]},
            {"name": "anonymous", "actions": [f"{each}:{PUBLIC_BUCKET}" for each in uses]},
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = ("s3", "master", "volume", "filer")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        command = [
            *(find_weed(), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *(
                "-master.telemetry=false",
                "-master.volumeSizeLimitMB=1024",
                "-volume.max=30",
            ),
            *("-volume.minFreeSpace=0", "-s3", "-s3.port.iceberg=0", "-s3.config=s3.json"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        self._ports = list(ports.values())
        self.port, self._log = ports["s3.port"], folder / "log"
        with self._log.open("w") as log:
            environment = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # not 7 at once
            self.process = tied(command, cwd=folder, env=environment, stdout=log, stderr=log)
        self.client = _client(f"http://127.0.0.1:{self.port}")
        self._wait()

    def put(self, key, data, bucket=BUCKET):
        self.client.put_object(Bucket=bucket, Key=key, Body=data)

    def upload(self, path, key):
        """A file as the object `key`, or a folder's files under it."""
        files = [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]

        def put(file):
            self.put(Path(key, file.relative_to(path)).as_posix(), file.read_bytes())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, files))

    def close(self):
        self.process.communicate(b"\n")
        for port in self._ports:  # it makes these whatever its folder is
            for socket_file in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket_file.unlink()

    def _wait(self):
        from botocore.exceptions import BotoCoreError, ClientError

        deadline, absent = time.monotonic() + 120, [BUCKET, PUBLIC_BUCKET]
        while time.monotonic() < deadline and self.process.poll() is None:
            with contextlib.suppress(BotoCoreError, ClientError):
                while absent:
                    self.client.create_bucket(Bucket=absent[-1])
                    absent.pop()
                for bucket in (BUCKET, PUBLIC_BUCKET):  # after the first write it warms up for 15 s
                    self.put("ready", bytes(4096), bucket)
                return
            time.sleep(0.2)
        self.close()
        raise RuntimeError(f"SeaweedFS did not start:\n{self._log.read_text()[-2000:]}")


def _client(endpoint):
    import boto3
    from botocore.config import Config

    config = Config(
        signature_version="s3v4",
        retries={"total_max_attempts": 1},
        request_checksum_calculation="when_required",
        proxies={},
    )
    keys = {name.lower(): value for name, value in KEYS.items()}
    session = boto3.Session(region_name="us-east-1", **keys)
    return session.client("s3", endpoint_url=endpoint, config=config)
