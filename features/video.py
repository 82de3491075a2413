"""Frames of videos, read by PyAV, which is an optional extra."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from features.errors import ZslError
from features.photos import stamp

if TYPE_CHECKING:
    from PIL.Image import Image

ENDINGS = (".mp4", ".avi", ".mov", ".m4v")
# Only these containers are opened, since others that FFmpeg knows may name further files or addresses.
CONTAINERS = "mov,mp4,avi"
INSTALL = 'Install it with: pip install "av>=14.1"'
MAX_FRAMES, FRAMES_PER_SECOND = 16, 1
USUAL_RATE = 25
LEEWAY = 0.5  # seconds by which a whole video may be shorter than its header says
TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time")  # The first is local, with its zone.


class Clip(NamedTuple):
    n_frame: int  # those that can be shown, which a header miscounts if frames were dropped or trimmed
    rate: float  # frames a second
    seconds: float
    is_cut_short: bool
    start: datetime | None  # as the file has it: by the standard in UTC, but often by the camera's own clock

    @property
    def sampled(self) -> list[int]:
        """The numbers of frames at even steps: one a second, but at most 16."""
        n_sampled = min(self.n_frame, MAX_FRAMES, max(2, round(self.n_frame / self.rate * FRAMES_PER_SECOND)))
        return [int((step + 0.5) * self.n_frame / n_sampled) for step in range(n_sampled)]


def is_video(path: Path | str) -> bool:
    return str(path).lower().endswith(ENDINGS)


def can_read_videos() -> bool:
    return find_spec("av") is not None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    from features.decode import BrokenPhoto

    if not can_read_videos():
        raise ZslError(f"{path} is a video, which needs PyAV. {INSTALL}")
    import av

    options = {"format_whitelist": CONTAINERS}
    try:
        with path.open("rb") as file, av.open(file, "r", options=options, metadata_errors="replace") as container:
            yield container, container.streams.video[0]
    except (av.FFmpegError, OSError, IndexError, ValueError) as error:
        raise BrokenPhoto("not a video in a known format") from error


def clip_of(path: Path) -> Clip:
    """Return what a video's packets and header say of it. No frame is decoded."""
    return _clip_of(path, stamp(path))


@lru_cache(maxsize=2**16)
def _clip_of(path: Path, version: str) -> Clip:
    with _opened(path) as (container, stream):
        rate, tick = float(stream.average_rate or USUAL_RATE), float(stream.time_base)
        times = [packet.pts or packet.dts or 0 for packet in _packets(container, stream) if not packet.is_discard]
        seconds = (max(times) - min(times)) * tick + 1 / rate  # A video without a frame is no video.
        # FFmpeg shortens a truncated AVI's duration to fit the file, but leaves its count of frames.
        promised = (stream.frames if container.format.name == "avi" else stream.duration or 0) * tick
        return Clip(len(times), rate, seconds, promised > seconds + 1 / rate + LEEWAY, _start(container.metadata))


def _packets(container: Any, stream: Any) -> Iterator[Any]:
    """Yield a video's packets up to the first damaged one."""
    import av

    with suppress(av.InvalidDataError, av.EOFError):
        for packet in container.demux(stream):
            if packet.is_corrupt:
                return
            if packet.size:
                yield packet


def _start(tags: dict[str, str]) -> datetime | None:
    for tag in TIME_TAGS:
        with suppress(KeyError, ValueError):
            if (time := datetime.fromisoformat(tags[tag]).replace(microsecond=0)).year > 1970:  # or it was never set
                return time
    return None


def frames_of(path: Path, numbers: Collection[int]) -> Iterator[tuple[int, "Image"]]:
    """Yield these frames with their numbers, upright and in one pass."""
    with _opened(path) as (container, stream):

        def decoded() -> Iterator[Any]:
            for packet in _packets(container, stream):
                yield from packet.decode()
            yield from stream.codec_context.decode(None)

        for number, frame in zip(range(max(numbers) + 1), decoded(), strict=False):
            if number in numbers:
                yield number, frame.to_image().rotate(frame.rotation, expand=True)
