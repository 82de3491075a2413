"""Writing and reading small trees of files."""

from pathlib import Path

from zsl.data.readers import open_source


def write_files(contents):
    """contents: by path."""
    for path, content in contents.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(content.encode())


def reading(data):
    """Each labelled photo's class, and the photos for testing."""
    source = open_source(str(data))
    ids = source.photo_ids()
    labels = {id: label for id, label in zip(ids, source.labels_of(ids), strict=True) if label}
    return labels, set(filter(source.is_test, labels))
