"""The class sheet: from a file's cells to typed columns, and from those to vectors."""
