"""The options of `inbox`."""

from dataclasses import dataclass

from zsl.options import ClassifyOptions, HardwareOptions, WorkspaceOptions, option

INBOX_HELP = "The folder of photos to classify. Default: the workspace's last inbox."


@dataclass(frozen=True, kw_only=True)
class InboxOptions(WorkspaceOptions, HardwareOptions):
    inbox: str | None = option(None, INBOX_HELP)
    top: int = option(ClassifyOptions.top, "Classes to list per photo.", least=1)
