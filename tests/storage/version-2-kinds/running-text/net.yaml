data: {train: train.txt, format: text, window: 8, valid: 0.2}
network: [embedding: 2, conv: {filters: 4, kernel: 2, padding: causal}, glu, softmax]
train: {epochs: 3, learning_rate: 0.02, batch_size: 4}
