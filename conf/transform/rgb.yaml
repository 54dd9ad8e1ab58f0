defaults: [gasf, _self_]
name: rgb
x_transformation: rgb
y_transformation: rgb
value_range: [-1, 1]
