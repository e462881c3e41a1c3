task: classify
seed: 3
batch_size: 4
train:
  - {path: colours, holdout: 2, balance: 0.5}
  - {path: colours, name: again, holdout: 2, repeat: 1/2}
stages:
  - {name: main, epochs: 2, size: 4, transforms: [random_resized_crop, {flip: {p: 0.5}}, mixup]}
  - {name: finish, steps: 3, mix: {colours: 1}, flags: {label_smoothing: 0.1}, hold_lr: true}
val: []
model: stored_model:build
optimizer: {name: adamw, lr: 5e-2}
schedule: {name: cosine, warmup_steps: 2, floor: 0.1}
ema: 0.9
