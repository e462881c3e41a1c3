# YOLOX-nano from scratch on BCCD's blood cells (Pascal VOC layout). Point it at your copy:
#   feedline train examples/bccd.yaml --set train=/path/to/bccd
task: detect
batch_size: 16
train: [data/bccd]
stages:
  - name: mosaic
    epochs: 32
    size: 320
    transforms: [{mosaic: {p: 0.5}}, {affine: {scale: [0.5, 1.5]}}, hsv, flip]
    val_every: 8
  - name: clean
    epochs: 8
    transforms: [letterbox, hsv, flip]
    flags: {l1_loss: true}
    hold_lr: true
    val_every: 1
model: yolox-nano
optimizer: {name: adamw, lr: 2e-3, weight_decay: 0.05}
schedule: {name: cosine, warmup_epochs: 3}
