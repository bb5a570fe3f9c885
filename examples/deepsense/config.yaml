# The DeepSense network, trained on history, beside two scorers that see one metric at a time.
# Without `bundle`, the same network learns online and needs no training.
rules:
  - scorers:
      dbn: {bundle: build/deepsense/dbn, units: 8, layers: 2, smoothing: 3}
      zscore: {}
      arima: {}
