import pytest

import feedline as fl
from feedline.errors import FeedlineError
from feedline.plan.plan import resolved, resolved_yaml

OWN = {"size": 8, "transforms": ["resize"]}


def plan_of(*stages, task="classify"):
    return fl.Plan(task=task, train="data", stages=[{"epochs": 1} | stage for stage in stages])


@pytest.mark.parametrize("task", ["detect", "segment", "inpaint", "views"])
def test_a_task_whose_labels_follow_the_picture_refuses_crops(task):
    with pytest.raises(FeedlineError, match=r"stages\[0\].crops: several crops need single pic"):
        plan_of({"crops": {"one": {}}}, task=task)


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"crops": {"a": {"count": 0}}}], r"stages\[0\].crops.a.count is 0"),
        ([{"crops": {"a": {"cuont": 2}}}], r'crops.a: unknown key "cuont"; .*count'),
        ([{"crops": {"count": 2, "size": 8}}], "needs a name"),
        ([{"crops": [{"count": 2}]}], r"stages\[0\].crops is .* must be a mapping"),
        ([{"crops": {"a": {"transforms": ["flip", "blurr"]}}}], r"crops.a.transforms\[1\]: .*blur"),
        ([{"crops": {"a": {"transforms": "mixup"}}}], r'crops.a.transforms: "mixup" cannot'),
        ([{"transforms": "cutmix"}, {"crops": {"a": {}}}], r'\[1\].transforms: "cutmix" cannot'),
        ([{"crops": {"a": OWN}, "transforms": "flip"}], r"\[0\].transforms would not be used"),
        ([{"crops": {"a": OWN}}, {"size": 16}], r"stages\[1\].size would not be used"),
    ],
)
def test_a_mistake_is_named(stages, message):
    with pytest.raises(FeedlineError, match=message):
        plan_of(*stages)


def test_an_earlier_stages_mixing_does_not_stop_groups_with_their_own_transforms():
    done = resolved(plan_of({"size": 32, "transforms": "mixup"}, {"crops": {"a": OWN}}))
    assert done.stages[1].keys.transforms == ["resize"]
    assert done.validation.largest_size == (8, 8)


def test_a_runs_own_plan_loads_to_the_same_stages(tmp_path):
    crops = {"z": OWN, "a": {"count": 3}, "m": {"size": {"min": 32, "max": 64}}}
    plan = plan_of({"crops": crops}, {"size": 16}, {"crops": {}}, {})
    (file := tmp_path / "plan.yaml").write_text(resolved_yaml(plan))
    again = resolved(fl.Plan.load(file))
    assert (again.stages, again.validation) == resolved(plan)[-2:]
    assert [group.name for group in again.stages[1].crops] == ["z", "a", "m"]
