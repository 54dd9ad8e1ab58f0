# A folder with the _TRAIN and _TEST files (.tsv or .ts) of a UCR or UEA data set.
defaults: [csv, _self_]
name: ucr
source: archive
# The reader lays such a file out as a table with these columns.
group: series
label: label
time: []
