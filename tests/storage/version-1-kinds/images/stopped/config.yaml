# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798227493.434409}
data:
  format: null
  header: null
  skip: null
  separator: null
  decimal: null
  dates: null
  missing: null
  encoding: null
  train: /tmp/version-1/images/train
  valid: null
  test: /tmp/version-1/images/test
  split: random
  split_seed: 0
  group: null
  label: null
  classes: null
  label_map: null
  id: []
  ignore: []
  categorical: []
  scale: null
  bins: null
  shape: null
  residency: null
  augment:
    shift: 1.0
    rotate: 0.0
    zoom: 0.0
    brightness: 0.0
    flip: true
network:
- conv: {filters: 2, kernel: 3, stride: 1, padding: same, bias: true}
- tanh
- avg_pool: {size: 2, stride: null}
- softmax: {label_smoothing: 0.0, class_weights: null}
train:
  epochs: 3
  batch_size: 2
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
  metric: auc
  keep: last
  patience: null
  checkpoint_every: null
  init: null
  ensemble: 1
  tensorboard: false
