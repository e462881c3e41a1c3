"""A real S3 server on the loopback: SeaweedFS."""

import contextlib
import json
import os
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
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def tied(command, **options):
    """Start a server that ends when its `stdin` is closed, and so with this process."""
    script = '"$@" & server=$!; read _; kill -9 $server; wait'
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
        identities = [
            {"name": "test", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]},
            {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}", f"List:{PUBLIC_BUCKET}"]},
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        parts = ("s3", "master", "volume", "filer")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        command = [
            *(find_weed(), "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=30"),
            *("-volume.minFreeSpace=0", "-s3", "-s3.port.iceberg=0", "-s3.config=s3.json"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        self.port, self._log = ports["s3.port"], folder / "log"
        with self._log.open("w") as log:
            self.process = tied(command, cwd=folder, stdout=log, stderr=log)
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

    def _wait(self):
        from botocore.exceptions import BotoCoreError, ClientError

        deadline, absent = time.monotonic() + 120, [BUCKET, PUBLIC_BUCKET]
        while time.monotonic() < deadline:
            with contextlib.suppress(BotoCoreError, ClientError):
                while absent:
                    self.client.create_bucket(Bucket=absent[-1])
                    absent.pop()
                self.put("ready", bytes(4096))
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
