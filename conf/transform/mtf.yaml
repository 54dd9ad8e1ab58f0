defaults: [gasf, _self_]
name: mtf
x_transformation: mtf
