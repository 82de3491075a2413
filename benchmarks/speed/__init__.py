"""Speed and memory, each beside a peer in the same run. docs/evidence/speed.md has the method."""
