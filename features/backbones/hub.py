"""One model's files on the Hugging Face hub. What its cache holds needs no network."""

import errno
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from features.errors import TransientError, ZslError
from features.progress import DownloadBar

log = logging.getLogger("zsl")

MIN_BYTES_ANNOUNCED = 10**7
LOG_IN = "log in with `hf auth login`"


class HubModel:
    """All its files come from one commit: that of a cached copy with one of the `weights`, or else the newest."""

    def __init__(self, name: str, weights: Sequence[str]) -> None:
        self.name, self.revision = name, _cached_commit(name, weights)

    def fetch(self, names: Sequence[str]) -> Path | None:
        """The first of these files that the cache has or, failing that, the hub. An error's text is a clause."""
        from huggingface_hub import try_to_load_from_cache

        with suppress(ValueError):  # a name that no model can have
            # Besides a path or None, the cache may answer that it knows the file not to exist.
            cached = {name: try_to_load_from_cache(self.name, name, revision=self.revision) for name in names}
            found = next((Path(each) for each in cached.values() if isinstance(each, str)), None)
            found = found or next(filter(None, (self._download(name) for name in names if not cached[name])), None)
            self.revision = found.parent.name if found else self.revision
            return found
        return None

    def has(self, name: str) -> bool:
        """It downloads nothing, and says no if the hub cannot tell."""
        with suppress(Exception):
            return self._size(name) >= 0
        return False

    def _download(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        try:
            # Asked first, and once: a download keeps trying a hub that does not answer for minutes.
            with suppress(errors.EntryNotFoundError):  # The download says so too, and notes it in the cache.
                if (size := self._size(name)) >= MIN_BYTES_ANNOUNCED:
                    log.info("Downloading %s of %s, %s MB. This happens once.", name, self.name, f"{size / 1e6:,.0f}")
            return Path(hf_hub_download(self.name, name, revision=self.revision, tqdm_class=DownloadBar))
        except Exception as error:  # The hub's client passes on the errors of its HTTP library.
            if _status_of(error) == 404:
                return None
            raise _explained(error) from error

    def _size(self, name: str) -> int:
        from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

        url, timeout = hf_hub_url(self.name, name, revision=self.revision), constants.HF_HUB_ETAG_TIMEOUT
        try:
            return get_hf_file_metadata(url, timeout=timeout).size or 0
        except errors.HfHubHTTPError as error:
            if _status_of(error) != 429:
                raise
        # The client waits for as long as the hub asks, five times at most.
        return get_hf_file_metadata(url, timeout=timeout, retry_on_errors=True).size or 0


def _cached_commit(name: str, weights: Sequence[str]) -> str | None:
    """Any program that asks the hub moves the cache's "main" to the newest commit, and may fetch no weights."""
    from huggingface_hub import constants

    folder = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))
    main = (folder / "refs/main").read_text() if (folder / "refs/main").is_file() else None
    copies = [path for each in weights for path in folder.glob(f"snapshots/*/{each}") if path.exists()]
    copies.sort(key=lambda path: (path.parent.name == main, path.lstat().st_mtime))
    return copies[-1].parent.name if copies else None


def _status_of(error: Exception) -> int | None:
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    return getattr(response, "status_code", None)


def _explained(error: Exception) -> ZslError:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return ZslError(f"it is gated. Accept its terms on its page at huggingface.co and {LOG_IN}")
    if isinstance(error, errors.RepositoryNotFoundError):
        return ZslError(f"the hub has no public model of that name. Check the name, {LOG_IN} if it is private")
    if (status := _status_of(error)) in (401, 403):
        return ZslError(f"the hub refuses access (HTTP {status}). Check the name and your token, {LOG_IN}")
    if status == 429:
        return TransientError(f"the hub has had too many requests from here (HTTP 429). Wait some minutes, {LOG_IN}")
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        return ZslError(f"{error}. Set HF_HOME to a folder with room")
    return TransientError("the hub does not answer. Check the connection")
