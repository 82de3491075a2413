"""A run in memory, and what it says of photos and classes."""
