import io
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch

from feedline.errors import FeedlineError
from feedline.models.yolox import build_yolox, load_published, published
from tests.models.yolox.scenes import oracle

STEM = "backbone.backbone.stem.conv.conv.weight"


def saved(content, **options):
    buffer = io.BytesIO()
    torch.save(content, buffer, **options)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def weights():
    return oracle("yolox-nano").state_dict()


@pytest.fixture(scope="module")
def checkpoint(weights):
    return saved({"model": weights, "best_ap": np.float64(0.258), "start_epoch": np.int64(300)})


@pytest.fixture(scope="module")
def model():
    return build_yolox("yolox-nano", 80)


@pytest.fixture
def server(monkeypatch, tmp_path, checkpoint):
    """Stands in for the release page. It announces the checkpoint's length, and sends `body`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            body = server.body  # a test may change it as soon as the headers are out
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(checkpoint)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status, server.body = [], 200, checkpoint
        monkeypatch.setattr(published, "RELEASE", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_another_number_of_classes_keeps_only_the_last_layer_fresh(weights, checkpoint, tmp_path):
    (tmp_path / "a.pth").write_bytes(checkpoint)
    model = build_yolox("yolox-nano", 3)
    fresh = model.heads[2].classes.weight.clone()
    load_published(model, tmp_path / "a.pth")
    assert torch.equal(model.heads[2].box.weight, weights["head.reg_preds.2.weight"])
    assert torch.equal(model.heads[2].classes.weight, fresh)


def test_scalars_saved_by_numpy_1_are_tolerated(model, weights, tmp_path):
    content = {"model": weights, "best_ap": np.float32(0.258)}
    new = saved(content, _use_new_zipfile_serialization=False)
    old = new.replace(b"numpy._core.multiarray", b"numpy.core.multiarray")
    assert old != new
    (tmp_path / "a.pth").write_bytes(old)
    load_published(model, tmp_path / "a.pth")
    assert torch.equal(model.backbone.stem.conv.weight, weights[STEM])


def test_another_size_is_refused_and_changes_nothing(checkpoint, tmp_path):
    (tmp_path / "a.pth").write_bytes(checkpoint)
    model = build_yolox("yolox-tiny", 80)
    before = model.heads[0].box.bias.clone()
    with pytest.raises(FeedlineError, match=r"a\.pth holds another model"):
        load_published(model, tmp_path / "a.pth")
    assert torch.equal(model.heads[0].box.bias, before)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "damaged"),
        (b"<html>", "damaged"),
        (saved({"model": {}, "folder": Path("runs")}), "more than tensors"),
        (saved([1, 2]), "no weights"),
        (saved({"epoch": 3}), "no weights"),
    ],
    ids=["missing", "empty", "text", "objects", "list", "other keys"],
)
def test_a_file_that_is_no_checkpoint_is_named(model, tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.pth").write_bytes(content)
    with pytest.raises(FeedlineError, match=rf"a\.pth.*{message}.*`weights:`"):
        load_published(model, tmp_path / "a.pth")


def test_pretrained_downloads_once_however_many_ask(server, weights):
    with ThreadPoolExecutor() as pool:
        list(pool.map(published.download, ["yolox-nano"] * 3))
    model = build_yolox("yolox-nano", 3, pretrained=True)
    assert torch.equal(model.backbone.stem.conv.weight, weights[STEM])
    assert server.asked == ["/yolox_nano.pth"]


@pytest.mark.parametrize(("status", "length"), [(404, 0), (200, 100_000)], ids=["gone", "cut"])
def test_a_failed_download_leaves_nothing_behind(server, checkpoint, tmp_path, status, length):
    server.status, server.body = status, checkpoint[:length]
    with pytest.raises(FeedlineError, match=r"`weights: yolox_nano\.pth`"):
        published.download("yolox-nano")
    assert {file.suffix for file in (tmp_path / "weights").iterdir()} <= {".lock"}
    server.status, server.body = 200, checkpoint
    assert published.download("yolox-nano").read_bytes() == checkpoint


def test_offline_the_message_names_weights(server, monkeypatch):
    server.shutdown()  # its socket stays ours, and never answers
    monkeypatch.setattr(published, "PATIENCE", 0.05)
    cures = r"`weights: yolox_nano\.pth`.*--set model\.pretrained=false"
    with pytest.raises(FeedlineError, match=f"Could not download.*{cures}"):
        build_yolox("yolox-nano", 3, pretrained=True)
