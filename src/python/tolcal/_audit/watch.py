"""One run of a test under watch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from .comparers import Comparers
from .follow import Follower
from .log import Log, Substitute


@dataclass(frozen=True)
class Settings:
    helpers: Sequence[str]
    memory: int  # in bytes


class Watch:
    def __init__(
        self,
        settings: Settings,
        substitute: Substitute | None = None,
        script: Sequence[bool] | None = None,
    ) -> None:
        self.settings = settings
        self.log = Log(settings.memory, substitute)
        self.follower = Follower(self.log)
        self.comparers = Comparers(self.follower, script)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self.comparers.noting(self.settings.helpers), self.follower.following():
            yield

    def begin_call(self) -> None:
        """The fixtures are set up. A rerun starts from here."""
        self.log.begin_call()
        self.comparers.begin_call()
