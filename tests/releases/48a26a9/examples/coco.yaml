# The published recipe for YOLOX-s on COCO 2017 (Ge et al., 2021). On eight GPUs:
#   torchrun --nproc-per-node 8 -m feedline train examples/coco.yaml --set train=/path/to/coco
task: detect
batch_size: 64
train: [data/coco]
stages:
  - name: mosaic
    epochs: 285
    size: {min: 480, max: 800, step: 32, every: 10}
    transforms: [mosaic, affine, mixup, hsv, flip]
    val_every: 10
  - name: clean
    epochs: 15
    transforms: [letterbox, hsv, flip]
    flags: {l1_loss: true}
    hold_lr: true
    val_every: 1
val_size: 640
model: yolox-s
# The rest is what the task would choose anyway.
optimizer:
  {name: sgd, lr: 0.01, momentum: 0.9, nesterov: true, weight_decay: 5e-4, decay_biases: false}
schedule: {name: cosine, warmup_epochs: 5, warmup_power: 2, floor: 0.05}
ema: 0.9998
