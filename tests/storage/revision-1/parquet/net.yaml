data: {train: rows/*/*.parquet, label: y, valid: 0.3, group: region}
network: [softmax]
train: {epochs: 1}
