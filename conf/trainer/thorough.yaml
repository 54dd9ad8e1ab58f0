# Four times the work: twice the steps, each on twice the windows.
defaults: [default, _self_]
name: thorough
num_epochs: 20
train_batch_size: 32
