# Malaria surveillance by health region. See docs/surveillance.md.
files:
  device_column: notification.hr
  metric_column: exam.result

derived:
  - metric: positivity
    every: month
    formula: 100 * positives / tests
    inputs:
      positives: {sum: "*", without: negative}
      tests: {sum: "*"}

groups:
  - name: PARA
    match: {metric: positivity}
    peers: false # some regions always have far more malaria than others
    against: {steps: 6, change: 2, n_sigma: 2, direction: up}

forecasts: {model: additive}

rules:
  - ignore: true # the counts by result are only inputs
  - match: {metric: positivity}
    ignore: false
    stuck: false
    range: {min: 0, max: 100}
    scorers:
      lowess: {window: 24, n_sigma: 3}
      trend: {steps: 6, change: 2, n_sigma: 4}
      additive: {n_sigma: 6}
