"""The command line and the Prefect flows. Internal: programs import `zsl`."""

import atexit
import gc

# Searching torch's and Prefect's objects for garbage, only to exit, is a fifth of a short command or flow run.
atexit.register(gc.freeze)
# Importing torch and Prefect makes millions of lasting objects, and the default would search them again and again.
gc.set_threshold(100_000)
