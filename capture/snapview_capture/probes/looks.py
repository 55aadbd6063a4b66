"""Decides when to search for the holders of the live blocks."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from snapview_capture.isolation.backward import backward_runs_elsewhere
from snapview_capture.isolation.budget import Deadline, Urgency, is_milestone
from snapview_capture.origin import Origin, origin_of
from snapview_capture.probe import Beat, Journal, Probe
from snapview_capture.probes.holders.graphs import Lineages, Name
from snapview_capture.probes.holders.search import Result, Searcher, SearchRequest
from snapview_capture.probes.host.probe import HostProbe
from snapview_capture.probes.stores.probe import StoreProbe

_SECONDS_PER_LAST_LOOK = 6.0  # a third of that if no series has a question open
_SECONDS_PER_BLOCK = 20e-6  # to write a look out, and for the launcher to read it
_QUICK_SECONDS = 0.02  # a slower look is not worth an overdraft at every milestone
_WARM_UP = 2  # ticks
_TRIFLE = 4096  # bytes, which are not worth a search of the heap in mid-run
_FEWEST_LOOKS = 3
_MANY_BLOCKS = 5_000
_MUCH_MORE = 1.25
_NOTABLE = 0.15  # of the bytes in use
_KINDS = ("step", "pass", "batch", "optimizer", "call")  # the most telling first


@dataclass
class _Series:
    lineages: Lineages
    looks: int = 0
    last_tick: int = 0
    highest: int = 0  # bytes in use at any of its ticks
    rises: int = 0  # how often that has risen since warm-up
    seen: int = 0  # bytes in use at its last look
    unexplained: int = 0  # what is normal here: workspaces, and buffers that C++ owns
    owed: bool = False  # a routine look is due, and has had no time yet
    has_grown: bool = False  # likewise, a look for growth
    is_chained: bool = False  # its last look found a graph that is built onto the previous pass's

    @property
    def has_question_open(self) -> bool:
        """It grew, or much of its memory has no holder yet, as with a step-up in a library's global."""
        return self.rises > 1 or self.unexplained > _NOTABLE * self.highest


class LookProbe(Probe):
    def __init__(self, journal: Journal, host: HostProbe, stores: StoreProbe) -> None:
        self._journal = journal
        self._host = host
        self._stores = stores
        self._searcher = Searcher()
        self._carriers: Counter[Name] = Counter()
        self._series: dict[Hashable, _Series] = defaultdict(lambda: _Series(Lineages(self._carriers)))
        self._took = 0.0  # seconds, for the last look
        self._blocks = 0  # that the last look found
        self._last_ticks = dict.fromkeys(_KINDS, 0)

    def on_tick(self, beat: Beat) -> None:
        series = self._series[beat.series]
        is_covered = self._is_covered(beat, series)
        self._note_growth(beat, series)
        # First looks that found no time are made up for, since the loop may end before many more milestones.
        series.owed |= is_milestone(beat.count) or series.looks < _FEWEST_LOOKS
        # Each point of a pass shows other blocks, such as the gradients, and so gets one look.
        if is_covered and beat.count != _WARM_UP:
            return
        wide = self._host.wants_wide_look(beat) and not series.has_grown  # blocks have host objects too
        urgency = self._urgency(beat, series, wide=wide, is_covered=is_covered)
        seconds = self._journal.budget.offer(urgency) if urgency else 0
        if seconds and not backward_runs_elsewhere():
            deadline = Deadline(seconds)
            self._look_at_tick(beat, series, deadline, wide=wide)
            self._took = seconds - deadline.left
            series.looks += 1
            series.seen, series.owed, series.has_grown = series.highest, False, False

    def on_oom(self) -> None:
        self._look_once("oom", None)

    def on_exit(self, error: BaseException | None) -> None:
        self._look_once("exit", error, wide=self._host.is_unexplained)

    def _is_covered(self, beat: Beat, series: _Series) -> bool:
        """One loop has ticks of several kinds, and the most telling kind looks for them all."""
        kind, since = beat.series[0], series.last_tick
        series.last_tick = self._last_ticks[kind] = beat.number
        return any(self._last_ticks[other] > since for other in _KINDS[: _KINDS.index(kind)])

    def _note_growth(self, beat: Beat, series: _Series) -> None:
        allocated, highest = self._journal.allocated(), series.highest
        series.highest = max(highest, allocated)
        if allocated > highest and beat.count > _WARM_UP:
            series.rises += 1
            series.has_grown |= is_milestone(series.rises) or allocated > _MUCH_MORE * series.seen

    def _urgency(self, beat: Beat, series: _Series, *, wide: bool, is_covered: bool) -> Urgency | None:
        if wide:
            return Urgency.LEAD
        has_lead = series.has_grown or self._host.wants_look(beat) or (series.is_chained and series.owed)
        # Very many blocks that stay as they were are not worth an overdraft.
        is_worth_it = has_lead or self._blocks < _MANY_BLOCKS or not series.looks
        if series.looks < _FEWEST_LOOKS and not is_covered and is_worth_it:
            return Urgency.ESSENTIAL
        if not has_lead:
            return Urgency.ROUTINE if series.owed else None
        # A rise that is not followed to the end of its loop would pass for one that stopped.
        if series.owed and self._took <= _QUICK_SECONDS:
            return Urgency.ESSENTIAL
        # Inner loops come first, and must not leave the loop around them too few looks to show a trend.
        is_known = series.looks >= 2 * _FEWEST_LOOKS and not is_milestone(beat.count)
        return Urgency.ROUTINE if is_known else Urgency.LEAD

    def _look_at_tick(self, beat: Beat, series: _Series, deadline: Deadline, *, wide: bool) -> None:
        warming = beat.count <= _WARM_UP
        # A search of the whole heap is dear, and must leave time for the looks that later growth will need.
        goes_far = not warming and self._journal.budget.offer(Urgency.ROUTINE)
        tolerated = series.unexplained + _TRIFLE if goes_far else math.inf
        with self._journal.budget.spending():
            request = SearchRequest(
                self._journal.live_blocks(), series.lineages, deadline, tolerated, wide, least=_TRIFLE
            )
            result = self._look(request, "tick", beat.number)
        self._blocks = len(result.blocks)
        self._journal.budget.spend(_SECONDS_PER_BLOCK * self._blocks)
        if warming or goes_far:
            series.unexplained = max(series.unexplained, result.unexplained)
        if result.complete:
            series.is_chained = any(holder.get("carries") for holder in result.holders)
            self._host.on_look(beat, result, wide=wide)
            self._stores.on_look(beat, result, request.blocks)

    def _look_once(self, reason: str, error: BaseException | None, *, wide: bool = False) -> None:
        if not backward_runs_elsewhere():
            has_question = any(each.has_question_open for each in self._series.values())
            matters = error or reason == "oom" or has_question
            deadline, lineages = (
                Deadline(_SECONDS_PER_LAST_LOOK / (1 if matters else 3)),
                Lineages(self._carriers),
            )
            self._look(SearchRequest(self._journal.live_blocks(), lineages, deadline, 0, wide, error), reason)

    def _look(self, request: SearchRequest, reason: str, tick: int | None = None) -> Result:
        at = self._journal.position()
        with self._host.untraced():
            result = self._searcher.search(request)
        for file in {holder["file"] for holder in result.holders}:
            if origin_of(file) is Origin.USER:
                self._journal.keep_source(file)
        self._journal.write(
            "look",
            at=at,
            reason=reason,
            tick=tick,
            holders=result.holders,
            blocks=result.blocks,
            complete=result.complete,
            wide=request.wide,
        )
        return result
