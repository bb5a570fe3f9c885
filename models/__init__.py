"""The numerics: scorers, calibration and forecasts.

As the lowest layer, it also has what every layer imports: `options`, `secret`, `errors`, `plugins`,
`human_readable` and `kernel`.
"""
