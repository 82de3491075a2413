"""The workspace and its runs: the only code that knows a run's files."""
