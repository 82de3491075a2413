"""The only code that knows older formats. Runs are read as they lie; the log and the stores are converted once."""
