# A torchvision detector in YOLOX's place. `pretrained` downloads its backbone's weights.
#   feedline train examples/torchvision_detector.yaml --set train=/path/to/bccd
task: detect
batch_size: 8
train: [data/bccd]
stages:
  - {name: mosaic, epochs: 16, size: 320, transforms: [mosaic, {affine: {scale: [0.5, 1.5]}}, flip]}
  - {name: clean, epochs: 4, transforms: [letterbox, flip], hold_lr: true}
model: {name: "torchvision_detector:FasterRCNN", pretrained: true}
optimizer: {name: adamw, lr: 2e-4}
schedule: {name: cosine, warmup_epochs: 1}
