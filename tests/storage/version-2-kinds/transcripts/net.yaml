data: {train: train.csv, valid: 0.25, group: speaker, files: clip, label: text, label_tokens: words, audio: {mels: 4}}
network: [conv: 3, tanh, ctc]
train: {epochs: 3, learning_rate: 0.02, batch_size: 2, keep: last}
