# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798800165.440786}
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
  files: clip
  resize: null
  train: /tmp/version-2/transcripts/train.csv
  valid: 0.25
  test: null
  split: random
  split_seed: 0
  group: speaker
  label: text
  tags: null
  label_tokens: words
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
  sequence: null
  tokens: null
  window: null
  audio:
    rate: null
    mels: 4
    window_ms: 25.0
    step_ms: 10.0
    normalize: false
  residency: null
  augment: null
network:
- conv: {filters: 3, kernel: 3, stride: 1, padding: same, bias: true, groups: 1, dilation: 1, start: glorot}
- tanh
- ctc
train:
  epochs: 3
  batch_size: 2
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
  metric: error_rate
  keep: last
  threshold: null
  patience: null
  checkpoint_every: null
  init: null
  ensemble: 1
  folds: null
  blend: null
  views: null
  tensorboard: false
