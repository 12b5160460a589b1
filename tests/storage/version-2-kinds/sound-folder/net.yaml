data: {train: train, valid: 0.2, audio: {mels: 4}, augment: {time_mask: 1}}
network: [gru: 2, global_pool, softmax]
train: {epochs: 3, learning_rate: 0.02, batch_size: 2}
