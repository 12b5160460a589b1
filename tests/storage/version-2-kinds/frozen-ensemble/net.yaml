data: {train: train, valid: 0.2, shape: [7, 7, 3]}
network: [{pretrained: someone/tiny, frozen: true}, dropout: 0.1, softmax]
train: {epochs: 3, learning_rate: 0.02, batch_size: 2, ensemble: 2}
