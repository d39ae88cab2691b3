"""Sets up a worker process. It imports little, so that it runs as soon as the process does."""

import os
import signal
import threading
import time

WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # or loky takes the capped cache of tables for a leak, and restarts
}


def follow_parent(parent: int) -> None:
    """Leaves Ctrl-C to the driver, and exits when the driver is gone, however it went."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
