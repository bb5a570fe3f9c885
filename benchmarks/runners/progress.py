"""How every runner tells the benchmark how far it is: a line on standard output when its counts change."""

import os
import threading
import time
from collections.abc import Callable


def report(counts: Callable[[], tuple[float, ...]]) -> None:
    def watch() -> None:
        last = None
        while True:
            if (now := counts()) != last:
                os.write(1, f"progress {' '.join(f'{count:.0f}' for count in now)}\n".encode())
                last = now
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
