# Fine-tune a ResNet-18 on photos in class folders. Point it at yours:
#   feedline train examples/flowers.yaml --set train=/path/to/flowers
task: classify
batch_size: 32
train: [data/flowers]
stages:
  - {name: main, epochs: 10, size: 160, transforms: [random_resized_crop, flip]}
  - {name: finish, epochs: 2, size: 224}
model: {name: resnet18, pretrained: true}
optimizer: {name: adamw, lr: 1e-3}
schedule: cosine
