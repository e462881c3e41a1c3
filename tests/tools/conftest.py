import pytest
import torch

import feedline as fl
from feedline.models.file import read_model, save_model
from tests.cli.running import TINY, write_boxes, write_classes


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """A folder with `data`, and a `run` that has begun to learn it."""
    root = tmp_path_factory.mktemp("classifier")
    stages = {"steps": 30, "size": [32, 48], "batch_size": 12, "transforms": "flip"}
    plan = fl.Plan(
        task="classify", train=write_classes(root / "data"), stages=stages, model=TINY,
        val_transforms=[{"center_crop": {"fraction": 0.8}}], optimizer={"lr": 0.01}, val_every=30,
    )  # fmt: skip
    fl.train(plan, root / "run", workers=0, device="cpu")
    return root


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    """The same for a YOLOX."""
    root = tmp_path_factory.mktemp("detector")
    stages = {"steps": 1, "size": 64, "batch_size": 4, "transforms": "letterbox"}
    plan = fl.Plan(
        task="detect", train=write_boxes(root / "data"), stages=stages, model="yolox-nano"
    )
    fl.train(plan, root / "run", workers=0, device="cpu")
    _settle_norms(root / "run" / "model.safetensors", fl.Loader(plan, workers=0).batch(0).images)
    return root


def _settle_norms(file, images):
    """A fresh detector says nearly the same of any image, which would prove nothing."""
    module = fl.load_model(file, device="cpu").module.train()
    for name, layer in module.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            if not name.startswith("heads"):  # or rounding errors would grow with every layer
                layer.weight.data.fill_(0.2)
    for head in module.heads:  # likely boxes, large enough to overlap
        head.objectness.bias.data.zero_()
        head.classes.bias.data.zero_()
        head.box.bias.data[2:] = 2
    with torch.no_grad():
        module(torch.cat([images, images.flip(-1), images.flip(-2), 255 - images]).float())
    save_model(file, module.state_dict(), read_model(file)[1])
