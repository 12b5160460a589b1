# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798227492.721918}
data:
  format: null
  header: null
  skip: null
  separator: null
  decimal: null
  dates: null
  missing: null
  encoding: null
  train: /tmp/version-1/ensemble/train.csv
  valid: 0.05
  test: /tmp/version-1/ensemble/test.csv
  split: random
  split_seed: 0
  group: null
  label: late
  classes: null
  label_map: null
  id: [id]
  ignore: [cost, hours]
  categorical: []
  scale: null
  bins: 3
  shape: null
  residency: null
  augment: null
network:
- dense: {size: 3, bias: true}
- tanh
- softmax: {label_smoothing: 0.0, class_weights: balanced}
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
  precision: bf16
  metric: auc
  keep: last
  patience: null
  checkpoint_every: null
  init: null
  ensemble: 2
  tensorboard: false
