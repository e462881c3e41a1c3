"""Store a small unfinished run of each kind of task: `python -m tests.formats.store_runs`.

Each archive in `tasks/` has a plan, its data, a checkpoint, a model file and what that predicts.
One that exists is never written again, since it stands for what users have stored.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import feedline as fl
from feedline.loader.loader import builder_of
from feedline.system.yamlfile import dump_yaml
from feedline.training.run import plan_model
from tests.models.tiny import model_keys

RUNS = Path(__file__).with_name("tasks")
VIT = {"name": "test_vit", "args": {"embed_dim": 4, "depth": 1, "num_heads": 1, "patch_size": 8}}
RCNN = {"backbone": "test_resnet", "channels": 4, "head": [4], "box_batch_size_per_image": 8}
RCNN |= {"rpn_post_nms_top_n_train": 20, "rpn_post_nms_top_n_test": 10, "smallest_anchor": 8}
TABLE = {"path": "data/labels.csv", "name": "table"}
PLANS = {
    "multilabel": {"train": TABLE | {"columns": {"label": ["a", "b"]}}, "model": VIT},
    "regress": {"train": TABLE | {"columns": {"label": "size"}}, "model": VIT},
    "classify_video": {"model": VIT, "stages": {"transforms": [{"clip": {"frames": 2}}]}},
    "unlabelled": {"task": "spread:Spread", "model": VIT, "stages": {"crops": {"a": {"count": 2}}}},
    "segment": {
        "model": {"name": "smp/fpn", "args": {"encoder": "test_resnet"}},
        "freeze": ["encoder", "decoder"],
    },
    "instances": {"model": {"name": "torchvision/maskrcnn", "args": RCNN}, "freeze": "backbone"},
    "pose": {"model": {"name": "torchvision/keypointrcnn", "args": RCNN}, "freeze": "backbone"},
    "detr": {"task": "detect", "model": model_keys("detr")},
}
SPREAD = """\
import feedline as fl


class Spread(fl.tasks.Unlabelled):
    def loss(self, model, batch):
        first, second = (model(self.inputs(model, each)) for each in batch.crops["a"].unbind(1))
        return {"loss": ((first - second).square().sum(), len(first))}
"""
ROWS = {"instances": "0 0.2 0.2 0.8 0.3 0.5 0.9", "pose": "0 0.5 0.5 0.7 0.7 0.3 0.3 0.6 0.7"}
ROWS["detr"] = "0 0.5 0.5 0.7 0.7"


def write_data(task, folder):
    rng = np.random.default_rng(0)

    def save(name, text=None, pixels=None):
        (file := folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        if text:
            return file.write_text(f"{text}\n")
        blocks = rng.integers(0, 256, (4, 4, 3), np.uint8) if pixels is None else pixels
        return Image.fromarray(blocks.repeat(8, 0).repeat(8, 1)).save(file)

    for n in range(4):
        if task == "classify_video":
            save(f"{'ab'[n % 2]}/{n}/0.png"), save(f"{'ab'[n % 2]}/{n}/1.png")
            continue
        save(f"images/{n}.png")
        if task == "segment":
            save(f"masks/{n}.png", pixels=rng.integers(0, 3, (4, 4), np.uint8))
        elif task in ROWS:
            save(f"labels/{n}.txt", ROWS[task])
    if task in ROWS:
        points = "\nkpt_shape: [2, 2]\nflip_idx: [1, 0]" * (task == "pose")
        save("data.yaml", f"train: images\nnames: [thing]{points}")
    elif task == "unlabelled":
        (folder / "spread.py").write_text(SPREAD)
    elif task in ("multilabel", "regress"):
        rows = (f"\n{n}.png,{n % 2},{n // 2},{100 * n}" for n in range(4))
        save("labels.csv", "file,a,b,size" + "".join(rows))


def predicted(folder):
    """The numbers of one prediction. Of a detector's, those of its best object."""
    model = fl.load_model(folder / "run/model.safetensors", device="cpu", trust_code=True)
    given = folder / "data/images/0.png"
    is_detector = (folder / "data/labels").exists()
    options = {"threshold": 0} if is_detector else {}
    (result,) = model.predict(given if given.exists() else folder / "data/a/0", **options)
    if is_detector:
        return {result["labels"][0]: result["scores"][0]}
    values = next(
        result[k] for k in ("scores", "top", "values", "shares", "features") if k in result
    )
    return values if isinstance(values, dict) else {str(n): v for n, v in enumerate(values)}


def store(task, folder):
    write_data(task, folder)
    keys = {"task": task, "train": "data", "batch_size": 2, "optimizer": {"name": "adamw"}}
    keys |= PLANS[task]
    keys["stages"] = [{"epochs": 2, "size": 32} | keys.get("stages", {})]
    (folder / "plan.yaml").write_text(dump_yaml(keys))
    loader = fl.Loader(folder / "plan.yaml", workers=0)
    model = plan_model(builder_of(loader)).model
    with torch.no_grad():  # frozen weights that repeat make a small archive
        for values in (each.data for each in model.parameters() if each.numel() > 1000):
            few = values.flatten()[:251].repeat(values.numel() // 251 + 1)
            values.copy_(few[: values.numel()].view(values.shape))
    fl.Trainer(model, loader, out=folder / "run", device="cpu").train_epoch()
    (folder / "predicted.json").write_text(json.dumps(predicted(folder)))
    shutil.rmtree(folder / "__pycache__", ignore_errors=True)
    for pattern in ("report.html", "events.*", "best.*", "plan.yaml", ".lock"):
        for file in folder.glob(f"run/{pattern}"):
            file.unlink()
    shutil.make_archive(str(RUNS / task), "xztar", folder)


if __name__ == "__main__":
    for name in PLANS:
        if not (RUNS / f"{name}.tar.xz").exists():
            with tempfile.TemporaryDirectory() as scratch:
                store(name, Path(scratch))
