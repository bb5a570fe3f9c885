"""Writes a day of eight pumps that share a wandering load. From noon, pump-3 slowly runs 4 °C hotter."""

import random
from datetime import UTC, datetime, timedelta

START = datetime(2026, 1, 5, tzinfo=UTC)

noise, load = random.Random(0), 0.0
print("time,device,temp")
for minute in range(24 * 60):
    load = 0.99 * load + noise.gauss(0, 1)
    wear = 4 * min(max(minute - 12 * 60, 0) / 180, 1)
    for pump in range(8):
        temp = 60 + load + noise.gauss(0, 0.3) + wear * (pump == 3)
        print(f"{START + timedelta(minutes=minute):%FT%TZ},pump-{pump},{temp:.2f}")
