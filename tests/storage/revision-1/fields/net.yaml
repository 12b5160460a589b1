data: {train: rows.npy, label: y}
network: [softmax]
train: {epochs: 1}
