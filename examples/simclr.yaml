# SimCLR on any folder of images, from scratch. The folders' names are not used.
#   feedline train examples/simclr.yaml --set train=/path/to/images --out runs/simclr
task: "simclr:SimCLR"
batch_size: 42
train: [data/flowers]
stages:
  - epochs: 40
    size: 64
    transforms:
      - random_resized_crop: {scale: [0.2, 1]}
      - flip
      - color_jitter: {brightness: 0.4, contrast: 0.4, saturation: 0.4, hue: 0.1, p: 0.8}
      - grayscale
    crops: {views: {count: 2}}
val_every: 5
model: "simclr:Encoder"
optimizer: {name: adamw, lr: 1e-3, weight_decay: 0.05}
schedule: {name: cosine, warmup_epochs: 2}
