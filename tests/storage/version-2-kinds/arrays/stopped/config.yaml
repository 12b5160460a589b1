# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798800164.067528}
data:
  format: null
  header: null
  skip: null
  separator: null
  quote: null
  sheet: null
  decimal: null
  dates: null
  first_year: null
  missing: null
  encoding: null
  files: null
  resize: null
  train:
    file: /tmp/version-2/arrays/train.npy
    labels: /tmp/version-2/arrays/labels.npy
  valid: 0.3
  test: null
  split: random
  split_seed: 0
  group: null
  label: null
  tags: null
  label_tokens: null
  target: null
  weight: null
  classes: null
  label_map: null
  id: []
  ignore: []
  categorical: []
  text: []
  scale: null
  bins: null
  z_normalize: true
  shape: null
  sequence: true
  tokens: null
  window: null
  audio: null
  residency: null
  augment: null
network:
- conv: {filters: 2, kernel: 3, stride: 1, padding: same, bias: true, groups: 1, dilation: 1, start: glorot}
- tanh
- dropout: {rate: 0.2, batchwise: false}
- global_pool: {how: mean}
- softmax: {label_smoothing: 0.0, class_weights: null}
train:
  epochs: 3
  batch_size: 4
  seed: 0
  shuffle: true
  optimizer:
    adamw:
      betas: [0.9, 0.999]
      epsilon: 1.0e-08
      state: full
  learning_rate: 0.02
  weight_decay: 0.0
  clip_norm: null
  average: null
  embedding_updates: dense
  text_rate_factor: 1.0
  schedule: cosine
  warmup: 0.0
  top_k: [1]
  precision: bf16
  metric: mistakes
  keep: best
  threshold: null
  patience: null
  checkpoint_every: null
  init: null
  ensemble: 1
  folds: null
  blend: null
  views: null
  tensorboard: false
