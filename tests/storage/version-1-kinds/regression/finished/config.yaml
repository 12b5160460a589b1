# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798227493.114264}
data:
  format: null
  header: null
  skip: null
  separator: null
  decimal: null
  dates: null
  missing: null
  encoding: null
  train: /tmp/version-1/regression/train.csv
  valid: null
  test: /tmp/version-1/regression/test.csv
  split: random
  split_seed: 0
  group: null
  label: [cost, hours]
  classes: null
  label_map: null
  id: [id]
  ignore: [late, town]
  categorical: []
  scale: robust
  bins: null
  shape: null
  residency: null
  augment: null
network:
- dense: {size: 3, bias: true}
- tanh
- mse
train:
  epochs: 3
  batch_size: 16
  seed: 0
  shuffle: true
  optimizer:
    adamw:
      betas: [0.9, 0.999]
      epsilon: 1.0e-08
  learning_rate: 0.02
  weight_decay: 0.0
  clip_norm: null
  schedule: cosine
  warmup: 0.0
  top_k: [1]
  precision: tf32
  metric: rmse
  keep: last
  patience: null
  checkpoint_every: null
  init: null
  ensemble: 1
  tensorboard: false
