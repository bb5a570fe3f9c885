# One pump unlike its peers. docs/surveillance.md has the command.
groups:
  - name: pumps
    match: {device: "pump-*", metric: temp}
    every: 1m
