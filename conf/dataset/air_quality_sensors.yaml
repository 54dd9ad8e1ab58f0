# The reverse of air_quality: reference gases to sensors.
defaults: [air_quality, _self_]
name: air_quality_sensors
features: ["CO(GT)", "NOx(GT)", "NO2(GT)", "T", "RH"]
targets: ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)"]
