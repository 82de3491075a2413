"""The command line and the Prefect flows. Internal: programs import `zsl`."""

import atexit
import gc
import os

# Idle threads would spin, which makes a training eight times slower on a busy machine. Torch reads this as it loads.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# Searching torch's and Prefect's objects for garbage, only to exit, is a fifth of a short command or flow run.
atexit.register(gc.freeze)
# Importing torch and Prefect makes millions of lasting objects, and the default would search them again and again.
gc.set_threshold(100_000)
