# A simulated sensor array, written into the run folder as demo.csv.
defaults: [csv, _self_]
name: demo
source: demo
targets: [simulated_co, simulated_no2]
