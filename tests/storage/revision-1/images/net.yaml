data: {train: rows}
network: [softmax]
train: {epochs: 1}
