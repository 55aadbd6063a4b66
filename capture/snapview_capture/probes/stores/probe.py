"""Decides what to watch and for how long, and records the lines."""

import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

from snapview_capture.isolation.budget import Urgency
from snapview_capture.isolation.signals import tolerating
from snapview_capture.probe import Beat, Journal, Probe
from snapview_capture.probes.holders.search import Result
from snapview_capture.probes.stores.rises import Rises, Suspect
from snapview_capture.probes.stores.routes import find_routes
from snapview_capture.probes.stores.watch import Watch, Watched

_SECONDS_PER_WATCH, _SECONDS_IN_ALL = 0.25, 1.0
_FEWEST_PASSES, _MOST_PASSES = 2, 16  # it goes on for a holder that only some passes add to
_MOST_WATCHED = 8
_TRIES = 2  # for each holder


class StoreProbe(Probe):
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._rises: dict[Hashable, Rises] = defaultdict(Rises)
        self._tries: Counter[Hashable] = Counter()
        self._watch: Watch | None = None
        self._began = Beat(0, ("", 0), 0)  # the tick at which the newest holder joined the watch
        self._paid = 0.0  # of the running watch's seconds
        self._left = _SECONDS_IN_ALL

    def on_look(self, beat: Beat, look: Result, sizes: Mapping[str, Mapping[int, int]]) -> None:
        with self._journal.budget.spending():
            for suspect in self._rises[beat.series].compare(look, sizes)[: 4 * _MOST_WATCHED]:
                if self._tries[suspect.key] < _TRIES:
                    self._add(beat, suspect)

    def on_tick(self, beat: Beat) -> None:
        if not self._watch:
            return
        self._settle(self._watch)
        if beat.series == self._began.series:
            passes = beat.count - self._began.count
            all_seen = all(each.lines for each in self._watch.watched.values())
            if passes >= (_FEWEST_PASSES if all_seen else _MOST_PASSES):
                self.close()
        if self._watch and self._watch.is_over:
            self.close()

    def on_oom(self) -> None:
        if self._watch:
            self._settle(self._watch)

    def on_exit(self, error: BaseException | None) -> None:
        self.on_oom()
        self.close()

    def close(self) -> None:
        if self._watch:
            self._journal.lines.stop()
        self._watch = None

    def _add(self, beat: Beat, suspect: Suspect) -> None:
        watched = self._watch.watched if self._watch else {}
        if suspect.key in watched or len(watched) >= _MOST_WATCHED:
            return
        routes = []
        with tolerating(RuntimeError):  # another thread has resized a container
            routes = find_routes(suspect, sys._getframe(1))
        if routes and not self._watch:
            self._start()
        if routes and self._watch:
            self._watch.watched[suspect.key] = Watched(suspect, routes)
            self._began = beat
        self._tries[suspect.key] += bool(self._watch or not routes)

    def _start(self) -> None:
        seconds = min(self._journal.budget.offer(Urgency.LEAD), _SECONDS_PER_WATCH, self._left)
        watch = Watch(seconds, self._journal.lines.stop)
        if seconds > 0 and self._journal.lines.start(watch):
            self._watch, self._paid = watch, 0.0

    def _settle(self, watch: Watch) -> None:
        """Pay for the watch so far, and write what it has seen."""
        due, self._paid = watch.spent - self._paid, watch.spent
        self._journal.budget.spend(due)
        self._left -= due
        for key, each in watch.watched.items():
            holder, steps, is_container = each.suspect
            root = {field: holder[field] for field in ("root", "name", "scope", "file")}
            for file, line in list(each.lines)[each.written :]:
                each.written += 1
                self._tries[key] = _TRIES
                self._journal.keep_source(file)
                how = "grew" if is_container else "bound"
                self._journal.write("storing", holder={**root, "steps": steps}, how=how, file=file, line=line)
