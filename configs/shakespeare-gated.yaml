# A language model of gated convolutions, on characters, for a GPU. data/README.md says how to get the file.
data:
  train: ../data/shakespeare/input.txt
  format: text
  tokens: characters
  window: 256
  valid: 0.1
network:
  - embedding: 384
  - repeat:
      times: 8
      layers:
        - {expr: x, name: skip}
        - layer_norm
        - conv: {filters: 768, kernel: 4, padding: causal}
        - glu
        - dropout: 0.35
        - expr: x + skip
  - layer_norm
  - softmax
train:
  epochs: 20
  batch_size: 64
  learning_rate: 3e-3
  warmup: 2
  weight_decay: 1
  clip_norm: 1
  average: 0.998
