data: {train: {inputs: rows.npy, labels: y.npy}, shape: [5, 6, 3]}
network: [softmax]
train: {epochs: 1}
