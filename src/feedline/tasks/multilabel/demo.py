"""Pictures with up to four shapes, and a table that names those in each."""

from pathlib import Path

from feedline.tasks.common.demo_table import write_table

PLAN = """\
task: multilabel
batch_size: 32
train:
  - {path: labels.csv, name: shapes, columns: {file: file, label: tags}, holdout: 0.2}
stages:
  - {name: main, epochs: 10, size: 64, transforms: [resize, flip, rot90]}
model: test_resnet                            # timm's smallest ResNet
optimizer: {name: adamw, lr: 1e-2}
schedule: {name: cosine, warmup_epochs: 1}
"""


def write(folder: Path) -> None:
    write_table(folder, lambda shapes: {"tags": " ".join(sorted({name for name, _ in shapes}))})
