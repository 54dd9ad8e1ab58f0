defaults: [gasf, _self_]
name: gaf_mtf
x_transformation: gaf_mtf
