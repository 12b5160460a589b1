# nettrain run {"format_version": 1, "config": "../net.yaml", "overrides": [], "time": 1798802356.525233}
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
  train: /tmp/frozen/version-2/frozen-blend/train
  valid: null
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
  scale: unit
  bins: null
  z_normalize: false
  shape: [7, 7, 3]
  sequence: null
  tokens: null
  window: null
  audio: null
  residency: null
  augment: null
network:
- pretrained:
    model: someone/tiny
    architecture:
      dinov2:
        pixels: 224
        mean: [0.485, 0.456, 0.406]
        deviation: [0.229, 0.224, 0.225]
        width: 4
        blocks: 1
        heads: 2
        patch: 7
        epsilon: 0.001
    frozen: true
- dropout: {rate: 0.1, batchwise: false}
- softmax: {label_smoothing: 0.0, class_weights: null}
train:
  epochs: 3
  batch_size: 2
  seed: 0
  shuffle: true
  optimizer:
    sgd:
      momentum: 0.0
      nesterov: false
  learning_rate: 0.05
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
  folds: 2
  blend:
    network.0.frozen: [true, false]
  views: null
  tensorboard: false
