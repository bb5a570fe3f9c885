"""How every runner tells the benchmark how far it is: a line on standard output when its counts change."""

import os
import threading
import time
from collections.abc import Callable


def report(counts: Callable[[], tuple[float, ...]]) -> None:
    def watch() -> None:
        last, changed = None, 0.0
        while True:
            if (now := counts()) != last:
                os.write(1, f"progress {' '.join(f'{count:.0f}' for count in now)}\n".encode())
                last, changed = now, time.monotonic()
            # Looking often would be an eighth of what an idle worker seems to cost.
            time.sleep(0.05 if time.monotonic() - changed < 1 else 0.5)

    threading.Thread(target=watch, daemon=True).start()
