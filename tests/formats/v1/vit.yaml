task: classify
train: [colours]
batch_size: 5
stages: [{epochs: 3, size: 16, transforms: [flip]}]
model:
  name: test_vit
  args: {embed_dim: 4, depth: 1, num_heads: 1, mlp_ratio: 1, patch_size: 8}
optimizer: {name: adamw, lr: 0.01, weight_decay: 0.5, decay_biases: false}
