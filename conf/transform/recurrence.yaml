defaults: [gasf, _self_]
name: recurrence
x_transformation: recurrence
