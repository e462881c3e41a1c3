"""With the same weights and inputs, our YOLOX and an independent one agree."""

import pytest
import torch
from torchvision.ops import box_convert

from feedline.models.yolox import VARIANTS, build_yolox, detections, load_published, yolox_loss
from tests.models.yolox.scenes import oracle, pictures, scenes

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:yolox")

SIZE = (96, 128)
TERMS = {"iou": "iou_loss", "objectness": "conf_loss", "class": "cls_loss", "l1": "l1_loss"}


def twins(name, images, folder, num_classes=5):
    """Ours and the oracle, with the batch-norm statistics of `images` and outputs that vary."""
    theirs = oracle(name, num_classes)
    with torch.no_grad():
        for layer in theirs.head.reg_preds:
            layer.bias[2:] += 1  # boxes wide enough to overlap well, so that boxes claim many cells
        for layer in [*theirs.head.cls_preds, *theirs.head.obj_preds]:
            layer.weight *= 4
            layer.bias += 3
        for norm in theirs.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.momentum = 1.0
                norm.weight.uniform_(0.3, 0.7)
                norm.bias.normal_(1, 0.2)  # around 0, a deep random network is chaotic
        theirs.eval()
        for norm in theirs.modules():
            norm.training = isinstance(norm, torch.nn.BatchNorm2d)
        theirs(images.flip(1))
    torch.save({"model": theirs.state_dict()}, folder / "theirs.pth")
    ours = build_yolox(name, num_classes)
    load_published(ours, folder / "theirs.pth")
    return ours, theirs


@pytest.fixture(scope="module")
def nanos(tmp_path_factory):
    torch.manual_seed(0)
    return twins("yolox-nano", pictures(2, SIZE), tmp_path_factory.mktemp("nano"))


@pytest.mark.parametrize("name", VARIANTS)
def test_parameter_counts_are_the_same(name):
    with torch.device("meta"):
        ours, theirs = build_yolox(name, 80), oracle(name)
    assert sum(p.numel() for p in ours.parameters()) == sum(p.numel() for p in theirs.parameters())


@pytest.mark.parametrize("name", ["yolox-nano", "yolox-tiny"])
@torch.no_grad()
def test_outputs_are_the_same(name, tmp_path):
    images = pictures(4, SIZE)
    ours, theirs = twins(name, images, tmp_path)
    expected = theirs.eval()(images.flip(1))
    assert (expected[0] - expected[1]).abs().mean() > 0.05, "the output must depend on the image"
    torch.testing.assert_close(ours.eval()(images), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("l1", [False, True])
@pytest.mark.parametrize("counts", [(1, 3, 8), (150, 0, 40), (0, 0)], ids=str)
def test_loss_terms_and_gradients_are_the_same(nanos, counts, l1):
    ours, theirs = (model.train() for model in nanos)
    images = pictures(len(counts), SIZE)
    boxes, labels = scenes(counts, SIZE, 5)
    padded = torch.zeros(len(counts), max(*counts, 1), 5)
    for rows, box, label in zip(padded, boxes, labels, strict=True):
        rows[: len(box)] = torch.cat([label[:, None], box_convert(box, "xyxy", "cxcywh")], dim=1)
    theirs.head.use_l1 = l1
    expected = theirs(images.flip(1), padded)

    sums, positives = yolox_loss(ours(images, raw=True), SIZE, boxes, labels, l1)
    terms = {name: value / positives.clamp(min=1) for name, value in sums.items()}

    assert ("l1" in terms) == l1
    for name, term in terms.items():
        assert term.item() == pytest.approx(expected[TERMS[name]].item(), rel=1e-5), name
    [gradient] = torch.autograd.grad(sum(terms.values()), ours.backbone.stem.conv.weight)
    [wanted] = torch.autograd.grad(expected["total_loss"], next(theirs.parameters()))
    assert (gradient - wanted).norm() < 1e-3 * wanted.norm()


@torch.no_grad()
def test_detections_are_the_same(tmp_path):
    images = pictures(2, SIZE)
    rows = twins("yolox-nano", images, tmp_path)[0].eval()(images)
    rows[..., 2:4] *= 2
    from yolox.utils import postprocess

    expected = postprocess(rows.clone(), 5, conf_thre=0.05, nms_thre=0.65)
    for found, wanted in zip(detections(rows, threshold=0.05), expected, strict=True):
        assert 10 < len(wanted) < rows.shape[1]
        torch.testing.assert_close(found["boxes"], wanted[:, :4])
        torch.testing.assert_close(found["scores"], wanted[:, 4] * wanted[:, 5])
        assert found["labels"].tolist() == wanted[:, 6].tolist()
