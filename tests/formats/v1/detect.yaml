task: detect
batch_size: 2
train: [boxes]
stages: [{epochs: 4, size: {min: 32, max: 64}}]
