dataset:
  na_values: []
  separator: null
  decimal: null
  header_line: null
  footer_rows: null
  sheet: null
  dayfirst: null
  name: demo
  source: demo
  path: null
  features: null
  targets: [simulated_co, simulated_no2]
  label: null
  drop: []
  time: null
  group: null
  split: null
  max_gap: 12
  calendar: false
  pca: null
  n_timestamps: 16
  test_size: 0.2
  val_size: 0.1
  causal: false
  horizon: 0
transform:
  name: gasf
  x_transformation: gasf
  y_transformation: gasf
  image_size: null
  scaling: dataset
  value_range: [0.0, 1.0]
  third_channel: zero
  n_bins: 8
  threshold: null
model:
  name: band
  form: band
  encode_channels: [4, 4]
  decode_channels: [4]
  encode_block_type: densenet
  encode_block_dim: 1
  members: 2
  inputs: both
trainer: {name: default, train_batch_size: 16, val_batch_size: 128, learning_rate: 0.005,
  weight_decay: 1.0, num_epochs: 1, steps_per_epoch: 20, patience: null, device: cpu}
seed: 0
coverage: 0.9
baselines: false
report: false
