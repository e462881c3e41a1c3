"""An environment in which no client can reach a real store, real keys or a metadata address."""

import os
import socket

from tests.servers.seaweed import KEYS

_CLOUDS = ("AWS_", "BOTO_", "GOOGLE_", "GCE_", "AZURE_", "IDENTITY_", "MSI_")
_CLOSED = socket.socket()  # bound and never listening, so that it refuses and nobody else has it
_CLOSED.bind(("127.0.0.1", 0))
CLOSED_HOST = f"127.0.0.1:{_CLOSED.getsockname()[1]}"


def confine_to_loopback():
    for name in [name for name in os.environ if name.startswith(_CLOUDS)]:
        del os.environ[name]
    nowhere, absent = f"http://{CLOSED_HOST}", f"{os.devnull}/absent"
    direct = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    os.environ.update(
        KEYS,
        AWS_ENDPOINT_URL=nowhere,
        AWS_REGION="us-east-1",
        AWS_CONFIG_FILE=absent,
        AWS_SHARED_CREDENTIALS_FILE=absent,
        BOTO_CONFIG=absent,
        AWS_EC2_METADATA_DISABLED="true",
        AWS_EC2_METADATA_SERVICE_ENDPOINT=nowhere,
        AWS_METADATA_ENDPOINT=nowhere,
        GOOGLE_BASE_URL=nowhere,
        GOOGLE_BEARER_TOKEN="dummy",
        GCE_METADATA_HOST=CLOSED_HOST,
        GCE_METADATA_ROOT=CLOSED_HOST,
        GCE_METADATA_IP=CLOSED_HOST,
        AZURE_STORAGE_ENDPOINT=nowhere,
        AZURE_STORAGE_ACCOUNT_NAME="test",
        AZURE_STORAGE_ACCOUNT_KEY="ZHVtbXk=",
        AZURE_MSI_ENDPOINT=nowhere,
        no_proxy=direct,
        NO_PROXY=direct,
    )
