# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798800162.375138}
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
  train: /tmp/version-2/table/train.csv
  valid: 0.2
  test: null
  split: random
  split_seed: 0
  group: null
  label: kind
  tags: null
  label_tokens: null
  target: null
  weight: null
  classes: null
  label_map: null
  id: [id]
  ignore: []
  categorical: []
  text: [note]
  scale: null
  bins: null
  z_normalize: false
  shape: null
  sequence: null
  tokens: null
  window: null
  audio: null
  residency: null
  augment: null
network:
- dense: {size: 2, bias: true}
- tanh
- softmax: {label_smoothing: 0.0, class_weights: null}
train:
  epochs: 3
  batch_size: 8
  seed: 0
  shuffle: true
  optimizer:
    sgd:
      momentum: 0.0
      nesterov: false
  learning_rate: 0.5
  weight_decay: 0.0
  clip_norm: null
  average: null
  embedding_updates: sparse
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
