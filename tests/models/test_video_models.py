"""The published files are stood in for by random weights of their layout."""

import pytest
import torch

from feedline.errors import FeedlineError
from feedline.models.build import build_model
from feedline.models.file import Card, save_model
from feedline.plan.training import ModelKeys
from feedline.training.parameters import matching, rate_scales
from tests.models.test_torchvision_models import publish  # noqa: F401


def built(classes=("a", "b"), task="classify_video", sizes=(), **keys):
    return build_model(ModelKeys(**keys), task, list(classes), sizes).model.eval()


def learning(model):
    frozen = matching(model, ["backbone"], "freeze")
    return [name for name, each in model.named_parameters() if each not in frozen]


def test_a_timm_model_classifies_the_mean_of_its_frames_features():
    model, clips = built(name="test_resnet"), torch.randn(2, 3, 3, 32, 32)
    net = model.net
    features = [net.forward_head(net.forward_features(clip), pre_logits=True) for clip in clips]
    torch.testing.assert_close(model(clips), net.fc(torch.stack(features).mean(1)))
    assert learning(model) == ["net.fc.weight", "net.fc.bias"]
    scales = rate_scales(model, {}, 0.5)
    assert scales[net.conv1[0].weight] < scales[net.layer4[0].conv1.weight] < scales[net.fc.weight]


def test_a_vits_embeddings_are_still_spared_weight_decay():
    assert {"net.pos_embed", "net.cls_token"} <= set(built(name="test_vit").no_weight_decay())


def test_it_starts_from_a_classifier_of_images_and_keeps_its_rows_by_name(tmp_path):
    stills, images = built("abc", "classify", name="test_resnet"), torch.randn(2, 3, 32, 32)
    card = Card("classify", "test_resnet", {}, list("abc"), [32, 32], [], [0], [1], 0)
    save_model(file := tmp_path / "model.safetensors", stills.state_dict(), card)
    model = built("cab", weights=file)
    torch.testing.assert_close(model(images[:, None]), stills(images)[:, [2, 0, 1]])


def test_r3d_keeps_the_rows_of_kinetics_by_name(publish):  # noqa: F811
    theirs, clips = publish("r3d_18"), torch.rand(1, 4, 3, 16, 16)
    model = built(["air drumming", "abseiling"], name="torchvision/r3d_18", pretrained=True)
    torch.testing.assert_close(model(clips), theirs(clips.transpose(1, 2))[:, [1, 0]])
    assert learning(model) == ["net.fc.weight", "net.fc.bias"]
    assert model.mean == (0.43216, 0.394666, 0.37645)


def test_a_model_for_other_clips_says_what_it_takes():
    with pytest.raises(FeedlineError, match=r"takes a `size` of 224, not \[256, 256\]"):
        built(name="torchvision/mvit_v2_s", sizes=[(256, 256)])
    with pytest.raises(FeedlineError, match="takes 14 frames or more, not 8"):
        built(name="torchvision/s3d")(torch.zeros(1, 8, 3, 224, 224))
