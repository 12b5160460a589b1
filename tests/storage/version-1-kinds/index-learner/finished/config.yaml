# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798227493.623019}
data:
  format: null
  header: null
  skip: null
  separator: null
  decimal: null
  dates: null
  missing: null
  encoding: null
  train: /tmp/version-1/index-learner/train.csv
  valid: null
  test: /tmp/version-1/index-learner/test.csv
  split: random
  split_seed: 0
  group: null
  label: label
  classes: null
  label_map: null
  id: []
  ignore: []
  categorical: []
  scale: standard
  bins: null
  shape: [4, 4, 1]
  residency: null
  augment:
    shift: 1.0
    rotate: 0.0
    zoom: 0.0
    brightness: 0.2
    flip: false
network:
- dense: {size: 4, bias: true}
- tanh
- index_learner: {normalize: true, temperature: 0.2, rate: 0.5}
train:
  epochs: 3
  batch_size: 6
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
  keep: last
  patience: null
  checkpoint_every: null
  init: null
  ensemble: 1
  tensorboard: false
