# LLAD and LSTM-MV on a wearable's heart rate, steps, GSR, calories and skin temperature, by the minute.
rules:
  - scorers:
      llad:
        bundle: build/life-logs/llad
        activity: &wearable {steps: steps, heart_rate: "heart?rate"}
      lstm_mv:
        bundle: build/life-logs/lstm_mv
        activity: *wearable
        given: [steps]
    # A watch is taken off, and a resting body repeats itself. Neither is a sensor fault.
    silent_after: never
    stuck: false
