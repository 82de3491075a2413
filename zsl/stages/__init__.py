"""One file per command: each reads, computes and writes. `steps` holds what several of them share."""
