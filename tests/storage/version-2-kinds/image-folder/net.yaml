data: {train: train, valid: 0.34, shape: [4, 4, 3], resize: crop, augment: {flip: true, shift: 1}}
network: [conv: {filters: 2, bias: false}, batch_norm, tanh, global_pool, softmax]
train: {epochs: 3, learning_rate: 0.02, batch_size: 2}
