"""The command line and the Prefect flows. Internal: programs import `zsl`."""
