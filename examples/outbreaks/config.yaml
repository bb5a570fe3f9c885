# Weekly case counts: flare-ups past a LOWESS band. See docs/surveillance.md.
rules:
  - direction: up
    scorers:
      lowess: {window: 52, n_sigma: 3}
