# A task with its own kind of label. The dataset draws its pictures on first use.
#   feedline train examples/locate_point.yaml --out runs/point
task: "locate_point:Locate"
batch_size: 16
train:
  - {dataset: "locate_point:Rings", name: rings, args: {folder: runs/rings, count: 400, seed: 0}}
val:
  - {dataset: "locate_point:Rings", name: rings, args: {folder: runs/rings, count: 48, seed: 1}}
stages:
  - epochs: 10
    size: [64, 80]
    transforms: [{random_resized_crop: {scale: [0.6, 1]}}, flip, vflip, hsv]
val_transforms: [letterbox]
model: "locate_point:Locator"
optimizer: {name: adamw, lr: 1e-2}
schedule: {name: cosine, warmup_epochs: 1}
