"""The incidents of healthy cold rooms that have just been installed: python -m benchmarks.new_device"""

import argparse
from collections import Counter

from tests.agents.engine.freezers import DAY, cold_rooms
from tests.agents.engine.streams import row_of, run

ROOMS, DAYS = 100, 4


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.new_device", description=__doc__)
    parser.add_argument("--seed", type=int, default=777)
    result = run(cold_rooms(parser.parse_args().seed, ROOMS, DAYS), forecasts={"publish": False})
    days = {each.incident: row_of(each) // DAY for each in result.opened if not each.part_of}
    critical = {each.incident for each in result.anomalies if each.severity == "critical"} & days.keys()
    opened, grave = Counter(days.values()), Counter(days[incident] for incident in critical)
    print(f"| Day | Incidents in {ROOMS} rooms | Of them critical |\n|---|---|---|")
    for day in range(DAYS):
        print(f"| {day + 1} | {opened[day]} | {grave[day]} |")


if __name__ == "__main__":
    main()
