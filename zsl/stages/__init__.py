"""One file per command: each reads, computes and writes."""
