# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798203632.166951}
data:
  format: null
  header: null
  skip: null
  separator: null
  decimal: null
  dates: null
  missing: null
  encoding: null
  train: /tmp/version-1/train.csv
  valid: /tmp/version-1/valid.csv
  test: /tmp/version-1/test.csv
  split: random
  split_seed: 0
  group: null
  label: kind
  classes: null
  label_map: null
  id: [id]
  ignore: [size]
  categorical: []
  scale: null
  shape: null
  residency: null
  augment: null
network:
- dense: {size: 12, bias: true, name: first}
- batch_norm
- relu
- dropout: {rate: 0.2, batchwise: false}
- softmax: {label_smoothing: 0.0, class_weights: null}
train:
  epochs: 4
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
  precision: bf16
  metric: mistakes
  keep: best
  patience: null
  checkpoint_every: null
  init: null
  ensemble: 1
  tensorboard: false
