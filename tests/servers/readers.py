"""For processes that read from a server. Spawned ones can import this, and it needs no torch."""

import contextlib

import psutil

from feedline.storage.remote import client, connections


def request_process():
    """The one that serves this process."""
    address = connections._pool.address
    for process in psutil.process_iter(["cmdline"]):
        if "feedline.storage.remote.server" in (process.info["cmdline"] or ()):
            with contextlib.suppress(psutil.Error):
                if address.replace("\0", "@") in [c.laddr for c in process.net_connections("unix")]:
                    return process
    raise LookupError(address)


def read_and_report(url, reports):
    reports.put((client.get(url, 0, -1, "")[0], request_process().pid))
