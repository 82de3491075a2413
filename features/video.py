"""Frames of videos, read by PyAV, which is an optional extra."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from features.errors import ZslError

if TYPE_CHECKING:
    from PIL.Image import Image

ENDINGS = (".mp4", ".avi", ".mov", ".m4v")
# Only these containers are opened, since others that FFmpeg knows may name further files or addresses.
CONTAINERS = "mov,mp4,avi"
MAX_FRAMES, FRAMES_PER_SECOND = 16, 1


def is_video(path: Path | str) -> bool:
    return str(path).lower().endswith(ENDINGS)


def can_read_videos() -> bool:
    return find_spec("av") is not None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    from features.decode import BrokenPhoto

    if not can_read_videos():
        raise ZslError(f'{path} is a video, which needs PyAV. Install it with: pip install "av>=14"')
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", options={"format_whitelist": CONTAINERS}) as container:
            yield container, container.streams.video[0]
    except (av.FFmpegError, OSError, IndexError, ValueError) as error:
        raise BrokenPhoto("not a video in a known format") from error


def sampled_frames(path: Path) -> list[int]:
    """The numbers of frames at even steps: one a second, but at most 16. No frame is decoded."""
    with _opened(path) as (container, stream):
        n_frame = stream.frames or sum(1 for packet in container.demux(stream) if packet.size)
        seconds = n_frame / float(stream.average_rate or 25)
    n_sampled = min(n_frame, MAX_FRAMES, max(2, round(seconds * FRAMES_PER_SECOND)))
    return [int((step + 0.5) * n_frame / n_sampled) for step in range(n_sampled)]


def frames_of(path: Path, numbers: Collection[int]) -> Iterator[tuple[int, "Image"]]:
    """Upright, in one pass."""
    with _opened(path) as (container, stream):
        for number, frame in zip(range(max(numbers) + 1), container.decode(stream), strict=False):
            if number in numbers:
                yield number, frame.to_image().rotate(frame.rotation, expand=True)
