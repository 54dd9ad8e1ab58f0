# Metal-oxide sensors to reference gases. De Vito, UCI repository, doi:10.24432/C59K5F.
# NMHC(GT) is 90% missing, and C6H6(GT) is a function of one sensor, so neither is used.
defaults: [csv, _self_]
name: air_quality
source: download
path: air_quality
na_values: ["-200"]
features: ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)", "T", "RH", "AH"]
targets: ["CO(GT)", "NOx(GT)", "NO2(GT)"]
