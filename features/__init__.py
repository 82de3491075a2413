"""Photos to vectors. Internal: programs import `zsl`."""
