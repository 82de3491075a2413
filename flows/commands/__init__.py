"""Groups of commands, each with how its results are shown. flows/cli.py imports them."""
