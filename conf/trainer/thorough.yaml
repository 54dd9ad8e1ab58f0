# Four times the steps.
defaults: [default, _self_]
name: thorough
num_epochs: 40
