defaults: [gasf, _self_]
name: gadf
x_transformation: gadf
