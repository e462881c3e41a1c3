import feedline as fl
from feedline.loader.loader import builder_of
from feedline.training.run import plan_model
from tests.tasks.rcnn_plans import POINTS, rcnn_keys, write_objects
from tests.training.parts import Tuned


class OnPoses(fl.Task):
    data = "pose"


def model_of(tmp_path, **changes):
    keys = rcnn_keys(write_objects(tmp_path, "pose"), "pose", **changes)
    plan = fl.Plan(**keys | {"task": f"{__name__}:OnPoses"})
    return plan_model(builder_of(fl.Loader(plan, workers=0, cache=0))).model


def test_a_built_in_model_fits_the_data_under_a_task_of_the_users(tmp_path):
    assert model_of(tmp_path).net.roi_heads.keypoint_predictor.out_channels == len(POINTS)


def test_the_users_own_model_gets_only_the_args_that_their_task_gives(tmp_path):
    assert model_of(tmp_path, model=f"{Tuned.__module__}:Tuned").head.out_features == 2
