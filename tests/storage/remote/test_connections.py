import multiprocessing
import os
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

import psutil
import pytest

from feedline.storage.remote import client, connections, wire
from feedline.system.sockets import is_same_user
from tests.servers.readers import read_and_report, request_process

DATA = bytes(range(256)) * 16


def has_ended(process):
    """A zombie counts, since not every container's first process collects orphans."""
    for _ in range(300):
        if psutil.wait_procs([process], 0.1)[0] or process.status() == psutil.STATUS_ZOMBIE:
            return True
    return False


def test_many_threads_have_their_requests_in_flight_together(website):
    url = website.put("a", DATA)
    website.proxy.fail("hold", times=None)
    with ThreadPoolExecutor(256) as pool:
        reads = [pool.submit(client.get, url, at, 3, "") for at in range(256)]
        while len(website.proxy.requests()) < 256:
            assert not wait(reads, 0.05, FIRST_COMPLETED).done
        website.proxy.heal()
    assert [read.result()[0] for read in reads] == [DATA[at : at + 3] for at in range(256)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_their_ranks_process_even_if_one_of_them_started_it(
    website, method, monkeypatch
):
    monkeypatch.setenv("AWS_REGION", f"new-for-{method}")
    url, context = website.put("a", DATA), multiprocessing.get_context(method)
    reports = context.SimpleQueue()
    for _ in range(2):
        workers = [
            context.Process(target=read_and_report, args=(url, reports), daemon=True) for _ in "ab"
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(60)
            assert worker.exitcode == 0
        assert client.get(url, 0, -1, "")[0] == DATA
        assert [reports.get(), reports.get()] == [(DATA, request_process().pid)] * 2


def test_a_request_process_that_dies_is_started_again(website):
    url = website.put("a", DATA)
    client.head(url)
    first = request_process()
    first.kill()
    assert has_ended(first)
    assert client.get(url, 0, -1, "")[0] == DATA
    assert request_process().pid != first.pid


def test_the_request_process_is_small_and_outlasts_a_request_to_stop(website):
    client.head(url := website.put("a", DATA))
    process = request_process()
    assert not [m for m in process.memory_maps() if "/numpy" in m.path or "/torch" in m.path]
    process.terminate()
    client.head(url)
    assert request_process().pid == process.pid


def test_an_interrupted_call_leaves_its_answer_to_no_other(website, monkeypatch):
    url = website.put("a", DATA)
    with monkeypatch.context() as patch:
        patch.setattr(wire, "receive", lambda _: signal.raise_signal(signal.SIGUSR2))
        before = signal.signal(signal.SIGUSR2, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            client.get(url, 0, 4, "")
        signal.signal(signal.SIGUSR2, before)
    assert client.get(url, 9, 4, "")[0] == DATA[9:13]


def test_a_script_may_use_obstore_before_forking_and_leaves_nothing_when_killed(website, tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing, obstore.store, sys\n"
        "from tests.servers.readers import read_and_report\n"
        "own = obstore.store.HTTPStore(url := sys.argv[1], client_options={'allow_http': True})\n"
        "own.get('').bytes()\n"
        "context = multiprocessing.get_context('fork')\n"
        "reports = context.SimpleQueue()\n"
        "context.Process(target=read_and_report, args=(url, reports), daemon=True).start()\n"
        "data, process = reports.get()\n"
        "print(len(data), process, flush=True)\n"
        "input()\n"
    )
    command = [sys.executable, tmp_path / "script.py", website.put("a", DATA)]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as script:
        size, pid = map(int, script.stdout.readline().split())
        process = psutil.Process(pid)
        script.kill()
        assert size == len(DATA)
        assert has_ended(process)


def test_only_the_same_user_is_talked_to(monkeypatch):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert is_same_user(ours)
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert not is_same_user(ours)


def test_without_abstract_sockets_the_file_is_private_and_is_taken_over(website, monkeypatch):
    monkeypatch.setattr(connections, "_ABSTRACT", False)
    monkeypatch.setattr(connections, "_pool", None)
    monkeypatch.setattr(tempfile, "tempdir", "/tmp")  # a socket's path has to be short
    url = website.put("a", DATA)
    client.head(url)
    assert stat.S_IMODE(Path(connections._pool.address).parent.stat().st_mode) == 0o700
    (first := request_process()).kill()
    assert has_ended(first)
    assert client.get(url, 0, -1, "")[0] == DATA
    connections._pool.close_idle()
