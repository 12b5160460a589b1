# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798800163.201713}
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
  resize: crop
  train: /tmp/version-2/image-folder/train
  valid: 0.34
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
  z_normalize: false
  shape: [4, 4, 3]
  sequence: null
  tokens: null
  window: null
  audio: null
  residency: null
  augment:
    shift: 1.0
    rotate: 0.0
    zoom: 0.0
    brightness: 0.0
    flip: true
    crop: 1.0
    stretch: 0.0
    colour: 0.0
    cutout: 0
    time_mask: 0
    channel_mask: 0
network:
- conv: {filters: 2, kernel: 3, stride: 1, padding: same, bias: false, groups: 1, dilation: 1, start: glorot}
- batch_norm: {momentum: 0.1, epsilon: 1.0e-05, learn_scale: true}
- tanh
- global_pool: {how: mean}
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
