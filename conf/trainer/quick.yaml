# Seconds: a smoke run.
defaults: [default, _self_]
name: quick
num_epochs: 2
steps_per_epoch: 25
