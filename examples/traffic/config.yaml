# The paper's two models and their hybrid, beside the shipped LSTM and a rolling z-score.
rules:
  - match: {metric: vehicles}
    scorers:
      zscore: {}
      # Each road's history sets the thresholds. Leave `n_sigma` out to have the paper's 1.96 and 3.
      traffic_arima: {n_sigma: null}
      traffic_lstm: {n_sigma: null}
      arima_lstm: {}
      lstm: {}
