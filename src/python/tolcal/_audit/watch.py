"""One run of a test under watch."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .comparers import Comparers
from .notebook import Notebook

if TYPE_CHECKING:
    from .follow import Follower
    from .sources import Sources


@dataclass(frozen=True)
class Settings:
    helpers: Sequence[str]
    memory: int  # in bytes
    sample_size: int | None  # None to judge every case
    has_pytorch: bool


class Watch:
    def __init__(
        self,
        settings: Settings,
        sources: "Sources | None" = None,
        script: Sequence[bool] | None = None,
    ) -> None:
        self.settings = settings
        self.follower: Follower | None = None
        if settings.has_pytorch:
            from . import follow, log

            self.follower = follow.Follower(log.Log(settings.memory, sources))
        self.notebook = Notebook(self.follower, settings.sample_size)
        self.comparers = Comparers(self.notebook, script)
        self.comparisons = self.notebook.comparisons

    def only_count(self) -> None:
        """Its comparisons are noted, but its ops are not logged."""
        self.notebook.is_followed = False
        if self.follower:
            self.follower.rest()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.enter_context(self.comparers.noting(self.settings.helpers))
            if follower := self.follower:
                follower.on_comparer, follower.on_scalar = (
                    self.comparers.on_op,
                    self.notebook.on_scalar,
                )
                undo.callback(vars(follower).update, on_comparer=None, on_scalar=None)
                undo.enter_context(follower.following())
            yield

    def begin_call(self) -> None:
        """The fixtures are set up. A rerun starts from here."""
        self.comparers.outcomes = []
        if self.follower and (log := self.follower.log).sources:
            log.sources.begin_call(log.storages.values())
