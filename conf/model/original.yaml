# @package _global_
# Eliot Walt's gaf-cnn network, with its image loss.
model:
  name: original
  form: original
  encode_channels: [32, 64]
  decode_channels: [32, 16]
  encode_block_type: densenet
  encode_block_dim: 3
  members: 1
  inputs: fields
trainer:
  learning_rate: 0.001
  weight_decay: 0.01
