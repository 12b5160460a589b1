# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798800163.810993}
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
  train: /tmp/version-2/steps/train.csv
  valid: 0.2
  test: null
  split: random
  split_seed: 0
  group: null
  label: stage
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
  z_normalize: false
  shape: null
  sequence:
    by: patient
    order: time
  tokens: null
  window: null
  audio: null
  residency: null
  augment: null
network:
- lstm: {size: 2, bidirectional: true}
- softmax: {label_smoothing: 0.0, class_weights: null}
train:
  epochs: 3
  batch_size: 3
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
  metric: auc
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
