# A small transformer, on characters, for a GPU. data/README.md says how to get the file.
data:
  train: ../data/shakespeare/input.txt
  format: text
  tokens: characters
  window: 256
  valid: 0.1
network:
  - embedding: 384
  - dropout: 0.2
  - repeat:
      times: 6
      layers:
        - {expr: x, name: skip}
        - layer_norm
        - attention: {heads: 6, causal: true}
        - dropout: 0.3
        - {expr: x + skip, name: attended}
        - layer_norm
        - dense: 1536
        - gelu
        - dense: 384
        - dropout: 0.3
        - expr: x + attended
  - layer_norm
  - softmax
train:
  epochs: 26
  batch_size: 64
  optimizer: {adamw: {betas: [0.9, 0.99]}}
  learning_rate: 3e-3
  warmup: 2
  weight_decay: 1
  clip_norm: 1
  average: 0.998
