# The summation field. The other transforms start from these values.
name: gasf
x_transformation: gasf
y_transformation: gasf
image_size: null
scaling: dataset
value_range: [0, 1]
third_channel: zero
n_bins: 8
threshold: null
