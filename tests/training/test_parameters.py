import pytest
import timm
from timm.optim import param_groups_layer_decay
from torch import nn

import feedline as fl
from feedline.training.parameters import matching, rate_scales
from tests.training import parts


def names(model, tensors):
    return {name for name, parameter in model.named_parameters() if parameter in tensors}


@pytest.mark.parametrize(("name", "head"), [("test_resnet", "fc"), ("test_vit", "head")])
def test_a_timm_models_backbone_and_layers_are_timms(name, head):
    model = timm.create_model(name, num_classes=3)
    rest = set(model.parameters()) - matching(model, ["backbone"], "freeze")
    assert names(model, rest) == {f"{head}.weight", f"{head}.bias"}
    groups = param_groups_layer_decay(model, layer_decay=0.7)
    expected = {parameter: group["lr_scale"] for group in groups for parameter in group["params"]}
    assert rate_scales(model, {}, 0.7) == expected


def test_other_models_layers_are_the_backbones_numbered_blocks_and_scales_multiply():
    blocks = nn.ModuleList(nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)) for _ in range(2))
    body = nn.ModuleDict({"stem": nn.Linear(1, 1), "blocks": blocks, "norm": nn.LayerNorm(1)})
    model = nn.ModuleDict({"body": body, "head": nn.Linear(1, 1)})
    model.backbone_patterns = ["body"]
    scales = rate_scales(model, {"backbone": 8, "*.bias": 3}, 0.5)
    assert list(scales.values()) == [s * b for s in (1, 2, 2, 4, 4, 4, 1) for b in (1, 3)]


def test_a_modules_name_does_not_take_longer_names():
    model = nn.ModuleDict({"layer1": nn.Linear(1, 1), "layer10": nn.Linear(1, 1)})
    assert names(model, matching(model, ["layer1"], "freeze")) == {"layer1.weight", "layer1.bias"}


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (parts.Tuned(3), {"lr_scale": {"neck": 2}}, 'lr_scale: "neck" matches no parameter'),
        (parts.build(3), {"lr_scale": {"backbone": 2}}, "has no `backbone`"),
        (parts.build(3), {"layer_decay": 0.5}, "layer_decay: this model has no `backbone`"),
        (nn.ModuleDict({"backbone": nn.Linear(1, 1)}), {"layer_decay": 0.5}, "no numbered blocks"),
    ],
)
def test_a_part_that_the_model_lacks_is_an_error(model, keys, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.Trainer(model, optimizer=keys)


def test_a_plans_scales_are_merged_over_the_tasks_whatever_the_optimizer(colours):
    class Tuning(parts.TwoCounts):
        def defaults(self, model, batch_size):
            return {"optimizer": {"name": "adamw", "lr_scale": {"backbone": 0.2, "head": 30}}}

    loader = fl.Loader(fl.Plan(**parts.thawing_keys(colours)), workers=0)
    optimizer = fl.Trainer(parts.Tuned(3), loader, task=Tuning()).optimizer
    assert [group["lr"] for group in optimizer.param_groups] == pytest.approx([0.05, 3])
