import copy

import pytest
import torch

import feedline as fl
from feedline.tools.check import check_plan
from tests.training import parts
from tests.training.parts import assert_identical, lines, thawing_keys, train, weights


def trainer(keys, model, **options):
    return fl.Trainer(model, fl.Loader(fl.Plan(**keys), workers=0, cache=0), **options)


def changed(model, work):
    before = copy.deepcopy(model.state_dict())
    work()
    return {name for name, now in model.state_dict().items() if not now.equal(before[name])}


def test_each_stage_changes_all_but_what_it_freezes_statistics_included(colours):
    model = parts.Tuned(3, norm=True)
    epoch, names = trainer(thawing_keys(colours), model).train_epoch, set(model.state_dict())
    head = {"head.weight", "head.bias"}
    assert [changed(model, epoch) for _ in range(3)] == [head, names, names - head]


def test_a_frozen_backbone_is_not_in_the_graph_and_is_handed_back_thawed(colours):
    model, in_graph = parts.Tuned(3, norm=True), []
    model.backbone.register_forward_hook(lambda _, __, out: in_graph.append(out.requires_grad))
    trainer(thawing_keys(colours), model).train_epoch()
    assert in_graph == [False] * 3
    assert all(parameter.requires_grad for parameter in model.parameters())


def test_what_the_user_froze_stays_frozen(colours):
    model = parts.Tuned(3)
    model.backbone[0].requires_grad_(False)
    assert changed(model, trainer(thawing_keys(colours), model).fit) == {
        "backbone.6.weight", "backbone.6.bias", "head.weight", "head.bias",
    }  # fmt: skip


def test_a_trainer_freezes_for_any_data():
    model, pairs = parts.Tuned(3, norm=True), [(torch.rand(4, 3, 8, 8), torch.arange(4) % 3)]
    fit = fl.Trainer(model, pairs, freeze=["backbone", "*.bias"], epochs=1).fit
    assert changed(model, fit) == {"head.weight"}


def test_a_stages_rate_is_inherited_and_scaled_by_the_schedule_and_by_lr_scale(colours):
    keys = thawing_keys(colours) | {"schedule": {"name": "step", "every": 2, "factor": 0.5}}
    logged, model, rates = [], parts.Tuned(3), []
    run = trainer(keys, model, callback=lambda line: logged.append(line["lr"]))
    groups = run.optimizer.param_groups
    run.optimizer.register_step_pre_hook(lambda *_: rates.extend(each["lr"] for each in groups))
    run.fit()
    assert logged == pytest.approx([0.1, 0.05, 0.025])
    assert rates == pytest.approx([0.05, 0.1] * 3 + [0.025, 0.05] * 3 + [0.0125, 0.025] * 3)


def test_freeze_and_lr_are_no_part_of_the_stream(colours):
    keys = thawing_keys(colours)
    stages = [{k: v for k, v in s.items() if k not in ("freeze", "lr")} for s in keys["stages"]]
    tuned, plain = (
        fl.Loader(fl.Plan(**keys | {"stages": s}), workers=0) for s in (keys["stages"], stages)
    )
    for _ in range(3):
        for ours, theirs in zip(tuned, plain, strict=True):
            assert ours.ids == theirs.ids
            assert ours.images.equal(theirs.images)
    assert tuned.state_dict() == plain.state_dict()


def test_a_run_killed_at_and_around_each_change_ends_the_same(colours, tmp_path, monkeypatch):
    keys = thawing_keys(colours, norm=True) | {"checkpoint_every": 1, "ema": 0.5}
    keys["optimizer"] |= {"name": "adamw", "layer_decay": 0.5}
    train(keys, tmp_path / "whole")
    for step in range(2, 8):

        def watch(batch, training, step=step):
            if training and batch.step == step:
                raise MemoryError

        with monkeypatch.context() as patch, pytest.raises(MemoryError):  # noqa: PT012
            patch.setattr(parts.Watched, "watch", staticmethod(watch))
            train(keys, tmp_path / "killed")
        assert parts.checkpoint_steps(tmp_path / "killed")[-1] == step
    train(keys, tmp_path / "killed")
    assert_identical(weights(tmp_path / "killed"), weights(tmp_path / "whole"))
    assert lines(tmp_path / "killed") == lines(tmp_path / "whole")


def test_moments_are_not_resumed_into_other_parameters(colours, tmp_path):
    keys = thawing_keys(colours)
    keys["optimizer"]["lr_scale"] = {"backbone.6": 0.5}
    trainer(keys, parts.Tuned(3), out=tmp_path).train_epoch()
    keys["optimizer"]["lr_scale"] = {"head": 0.5}  # groups of the same sizes
    with pytest.raises(fl.FeedlineError, match="groups changed"):
        trainer(keys, parts.Tuned(3), out=tmp_path)


def test_check_judges_the_parts_on_the_plans_own_model(colours):
    keys = thawing_keys(colours)
    assert not check_plan(fl.Plan(**keys), workers=0).findings
    keys["stages"][2]["freeze"] = "haed"
    [finding] = check_plan(fl.Plan(**keys), workers=0).findings
    assert '"haed" matches no parameter' in finding.message


@pytest.mark.parametrize(
    ("freeze", "message"),
    [
        ("haed", r'stages\[2\].freeze: "haed" matches no parameter. .* are backbone, head\.'),
        ("*.running_var", "matches no parameter"),
        (["backbone", "head"], "freezes the whole model"),
    ],
)
def test_a_later_stages_mistake_is_found_before_training(colours, freeze, message):
    keys = thawing_keys(colours)
    keys["stages"][2]["freeze"] = freeze
    with pytest.raises(fl.FeedlineError, match=message):
        trainer(keys, parts.Tuned(3, norm=True))


def test_fused_sgd_thaws_a_part_that_its_checkpoint_has_no_momentum_for(colours, tmp_path):
    keys, whole = thawing_keys(colours), parts.Tuned(3)
    begun, resumed = copy.deepcopy(whole), copy.deepcopy(whole)
    del keys["optimizer"]["lr_scale"]  # so that one group holds both parts
    trainer(keys, whole).fit()
    trainer(keys, begun, out=tmp_path).train_epoch()
    trainer(keys, resumed, out=tmp_path, optimizer={"fused": True}).fit()
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
