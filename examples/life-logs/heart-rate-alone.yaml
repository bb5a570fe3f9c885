# For comparison: the same models, and the default scorers, shown nothing but the heart rate.
rules:
  - ignore: true
  - match: {metric: "heart?rate"}
    ignore: false
    scorers:
      llad: {bundle: build/life-logs/llad-alone, bins: 24}
      lstm_mv: {bundle: build/life-logs/lstm_mv-alone}
      zscore: {}
      arima: {}
      seasonal: {}
      lstm: {}
