"""Networks and recipes that reproduce published tables. Importing this package needs no torch."""
