import pytest
import torch
import transformers
from PIL import Image

import feedline as fl
from tests.models.tiny import built, model_keys, publish
from tests.training.parts import detect_keys, lines, train, weights, write_boxes
from tests.training.processes import run_ranks

CLASSES = ["cat", "dog", "bird"]


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    return write_boxes(tmp_path_factory.mktemp("boxes"))


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    folder, processor = tmp_path_factory.mktemp("detr"), transformers.DetrImageProcessor()
    net = publish(folder, "detr", "AutoModelForObjectDetection", CLASSES, processor)
    return net, processor, built("detect", CLASSES, name=f"transformers/{folder}", pretrained=True)


@pytest.mark.parametrize("corner", [(0, 0), (32, 20)])
def test_a_padded_picture_gets_the_librarys_boxes_and_loss_wherever_it_lies(detr, corner):
    net, processor, model = detr
    (x, y), shift = corner, torch.tensor(corner * 2)
    pixels = torch.randint(256, (3, 64, 96), dtype=torch.uint8)
    marks = [{"bbox": [10, 20, 30, 40], "category_id": 1, "area": 1}]
    theirs = processor(
        Image.fromarray(pixels.permute(1, 2, 0).numpy()),
        annotations={"image_id": 0, "annotations": marks},
        do_resize=False,
        return_tensors="pt",
    )
    padded = {
        key: torch.nn.functional.pad(theirs[key], (0, 32, 0, 64))
        for key in ("pixel_values", "pixel_mask")
    }
    output = net(**padded, labels=theirs["labels"])
    (expected,) = processor.post_process_object_detection(output, 0, [(64, 96)])
    canvas = torch.full((1, 3, 128, 128), 114, dtype=torch.uint8)
    canvas[0, :, y : y + 64, x : x + 96] = pixels
    truth = [(torch.tensor([[10.0, 20, 40, 60]]) + shift, torch.tensor([1]))]
    valid = torch.tensor([[0.0, 0, 96, 64]]) + shift
    (found, scores, labels), terms = model.eval()(fl.Task.inputs(model, canvas), valid, truth)
    order = expected["scores"].argsort(descending=True)
    torch.testing.assert_close(scores[0], expected["scores"][order])
    torch.testing.assert_close(found[0] - shift, expected["boxes"][order], atol=1e-3, rtol=0)
    assert labels[0].equal(expected["labels"][order])
    torch.testing.assert_close(sum(total / count for total, count in terms.values()), output.loss)


EXACT = {
    "detr": {"auxiliary_loss": True},
    "conditional_detr": {},
    "rt_detr": {"num_denoising": 0},
}


def exact_keys(data, kind, **changes):
    """Of each step's four pictures, some are empty, so the ranks' numbers of boxes differ."""
    stages = [{"steps": 2, "size": 64, "transforms": ["letterbox"], "freeze": FROZEN[kind]}]
    keys = {"optimizer": {"name": "sgd", "lr": 0.01}, "schedule": "constant", "clip_grad": 1e9}
    model = model_keys(kind, **EXACT[kind])
    return detect_keys(data, model=model, stages=stages, **keys) | changes


#: Batch norm sees only a part of the batch, unless it is frozen.
FROZEN = {"detr": [], "conditional_detr": [], "rt_detr": ["*norm*", "*input_proj*"]}


def train_each(data, out):
    for kind in EXACT:
        train(exact_keys(data, kind), out / kind)


def test_two_ranks_and_micro_batches_learn_what_one_rank_does(boxes, tmp_path):
    run_ranks(2, train_each, boxes, tmp_path / "two", logs=tmp_path)
    train_each(boxes, tmp_path / "one")
    train(exact_keys(boxes, "detr", micro_batch=1), tmp_path / "micro/detr")
    for run in (*(tmp_path / "two").iterdir(), tmp_path / "micro/detr"):
        one = tmp_path / "one" / run.name
        torch.testing.assert_close(weights(run), weights(one), atol=2e-6, rtol=1e-4)
        assert lines(run, "val")[-1]["loss"] == pytest.approx(lines(one, "val")[-1]["loss"], 1e-4)


@pytest.mark.parametrize("kind", ["rt_detr", "d_fine"])
def test_real_time_detectors_train_and_predict_as_the_library_reads_them(boxes, tmp_path, kind):
    figures = train(detect_keys(boxes, model=model_keys(kind)), tmp_path)
    assert 0 < figures["loss"] < float("inf")
    model, images = fl.load_model(tmp_path, device="cpu").module, torch.rand(2, 3, 64, 96)
    processor = transformers.RTDetrImageProcessor()
    expected = processor.post_process_object_detection(model.net(images), 0, [(64, 96)] * 2)
    for key, ours in zip(("boxes", "scores", "labels"), model(images), strict=True):
        torch.testing.assert_close(ours, torch.stack([each[key] for each in expected]))
