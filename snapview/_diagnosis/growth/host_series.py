"""Series of the host's memory, from what the looks found behind each path."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from snapview._diagnosis.findings import Evidence
from snapview._diagnosis.growth import host_sites
from snapview._diagnosis.growth.left_out import Onset
from snapview._diagnosis.growth.rules import Ruling, rule_on
from snapview._diagnosis.growth.series import Series
from snapview._diagnosis.growth.tick_loops import KINDS, TickLoop
from snapview._diagnosis.growth.trends import FEWEST_RISES, Trend, find_rise, rate_of
from snapview._index.holders import hold_at
from snapview._index.inherited import Inherited, inherited_host_bytes
from snapview._index.places import Site
from snapview._index.recording import IndexedRecording
from snapview._index.stores import cause_of
from snapview._model.arrays import Ints, Mask
from snapview._model.facts import Holder, Look, Tick

_NOISE = 1024  # bytes: large containers are measured by samples

_Path = tuple[str, ...]  # a root, and the first steps from it


@dataclass(frozen=True, eq=False, kw_only=True)
class HostSeries(Series):
    analysis: IndexedRecording
    path: _Path  # to the growing container or the graph
    ticks: TickLoop
    span: range  # of tick numbers
    climb: tuple[Tick, Tick]  # those of its first rise and of its last
    loops: Sequence[TickLoop]  # all of them, the main one first

    @property
    def is_on_host(self) -> bool:
        return True

    @property
    def is_graph(self) -> bool:
        return self.hold is not None and self.hold.holder.graph_nodes > 0

    @property
    def rises_in_each_pass(self) -> bool:
        """In nearly each, or nothing says otherwise: a seldom rise shows in readings passes apart too."""
        next_passes = self.passes[1:][np.diff(self.passes) == 1]
        telling = next_passes[next_passes >= self.rises[0]]
        return bool(4 * np.isin(telling, self.rises).sum() >= 3 * len(telling))

    @cached_property
    def traced_rates(self) -> dict[int, float]:
        return (
            {} if self.is_graph else host_sites.traced_rates(self.analysis, self.ticks, self.loops, self.rate)
        )

    @cached_property
    def sites(self) -> tuple[Site, ...]:
        if self.is_graph:
            sites = host_sites.graph_sites(self.analysis, self.ticks, self.bytes)
        else:
            sites = host_sites.traced_sites(self.analysis, self.traced_rates, self.bytes)
        return sites or host_sites.storing_sites(self.analysis, self.hold, self.bytes)

    @property
    def evidence(self) -> Evidence:
        every_pass = np.interp(np.arange(self.passes[0], self.passes[-1] + 1), self.passes, self.levels)
        return Evidence(
            growth=tuple(every_pass.astype(int).tolist()), holder_steps=self.hold.parts if self.hold else ()
        )

    @property
    def room(self) -> int | None:
        samples = self.analysis.recording.facts.host_samples
        samples = samples[self._spans(samples.column("tick"))]
        if not samples or not (last := samples[-1]).limit:
            return None
        return max(0, last.limit - last.rss - (last.workers_pss or 0))

    @property
    def bytes_at_look(self) -> float:
        return self.hold.holder.host_bytes if self.hold else self.bytes

    @property
    def is_in_training(self) -> bool:
        first, last = (sum(tick.at.values()) for tick in self.climb)
        spans = self.analysis.recording.facts.spans.where("kind", "backward")
        events = sum(map(spans.moments, spans.devices()), np.zeros(len(spans), np.int64))
        return int(((first <= events) & (events < last)).sum()) > 1

    @property
    def runs_a_model(self) -> bool:
        ticks = self.analysis.recording.facts.ticks
        return bool((ticks.has("kind", "call") & self._spans(ticks.column("number"))).any())

    @property
    def inherited(self) -> Inherited:
        facts = self.analysis.recording.facts
        return inherited_host_bytes(facts, self.hold, self.rate) if self.hold else Inherited()

    @property
    def loop_has_ended(self) -> bool:
        facts = self.analysis.recording.facts
        went_on = facts.ticks[-1].number >= self.span.stop and not (self.loop and self.loop.cut_short)
        return went_on or (facts.ending is not None and facts.ending.how == "exit")

    @property
    def is_nested(self) -> bool:
        is_within = any(each.kind in ("step", "pass") and each.holds(self.ticks) for each in self.loops)
        return is_within and not self.is_main and len(self.ticks.runs) == 1

    @property
    def keeps_unused_graphs(self) -> bool:
        """A chain that outlasts backward passes, or that never has one. Others show on the device."""
        has_backward = self.analysis.recording.facts.spans.has("kind", "backward").any()
        never_cut = self.trend is Trend.STEADY and bool((np.diff(self.levels) >= 0).all())
        return (
            self.is_chain
            and never_cut
            and not self.keeps_blocks
            and (self.is_in_training or not has_backward)
        )

    @property
    def follows_the_work(self) -> bool:
        """A variable that each pass binds anew grows when the batches or the models do."""
        hold, place = self.hold, self.location
        if hold is None or hold.growing is not None or hold.more_calls:
            return False
        if self.is_graph:
            return not self.is_chain
        syntax = self.sources.syntax(place.file) if place and place.file == hold.holder.file else None
        stores = syntax.stores_in_loop(place.line, hold.holder.name) if place and syntax else []
        is_rebound = (
            bool(stores)
            and hold.names[0] == hold.holder.name
            and not any(each.accumulates for each in stores)
        )
        return is_rebound or len(self.rises) <= FEWEST_RISES

    @property
    def prepares_later_work(self) -> bool:
        return self.climb[1].time_us < self.loops[0].ticks[0].time_us

    def _spans(self, tick_numbers: Ints) -> Mask:
        return (self.span.start <= tick_numbers) & (tick_numbers < self.span.stop)


def rule_on_host(analysis: IndexedRecording, loops: Sequence[TickLoop]) -> list[Ruling]:
    """The most telling first: in the main loop if each pass adds to it, or else the innermost such loop."""
    looks = [look for look in analysis.recording.facts.looks if look.complete]
    paths = _Paths(looks)
    found = [
        series
        for loop in loops
        for span in dict.fromkeys([loop.span, loop.runs[0], loop.runs[-1]])
        for series in _rising(analysis, loops, loop, span, paths)
    ]

    def fitness(series: HostSeries) -> tuple[int, ...]:
        loop = series.ticks
        in_each = series.rises_in_each_pass and (loop is loops[0] or loop.kind not in ("call", "optimizer"))
        return series.is_whole, in_each, loop is loops[0], -KINDS.index(loop.kind), loop.passes

    ruled = [(series, rule_on(series)) for series in sorted(found, key=fitness, reverse=True)]
    # What leaks in one loop is not released in another, whose looks may word its holder otherwise.
    leaking = {series.path for series, ruling in ruled if ruling.is_fault}
    # The device's own series speaks for the little that its tensors take on the host.
    return [
        ruling
        for series, ruling in ruled
        if ruling.is_fault or not (series.keeps_blocks or series.path in leaking)
    ]


class _Paths:
    """Each look's holders by their owner: all that one growing container or one graph holds has one."""

    def __init__(self, looks: list[Look]) -> None:
        lengths = defaultdict(list)
        for holder in (holder for look in looks for holder in look.holders):
            for path, step in zip(_prefixes(holder), holder.steps, strict=False):
                lengths[path].append(step.length or 0)
        self._grown = {
            path for path, seen in lengths.items() if any(old < new for old, new in pairwise(seen))
        }
        self.looks = looks
        self.owners = [list(map(self._owner, look.holders)) for look in looks]
        self.sizes: list[Counter[_Path]] = [Counter() for _ in looks]
        for look, owners, sizes in zip(looks, self.owners, self.sizes, strict=True):
            for holder, owner in zip(look.holders, owners, strict=True):
                sizes[owner] += holder.host_bytes

    def heaviest(self, look: int, owner: _Path) -> Holder:
        own = (
            holder
            for holder, each in zip(self.looks[look].holders, self.owners[look], strict=True)
            if each == owner
        )
        return max(own, key=lambda holder: holder.host_bytes)

    def blocks(self, look: int, owner: _Path) -> int:
        is_own = np.array([each == owner for each in self.owners[look]], bool)
        return int(is_own[self.looks[look].blocks.column("holder")].sum())

    def _owner(self, holder: Holder) -> _Path:
        paths = _prefixes(holder)
        steps = zip(paths, holder.steps, strict=False)
        return next((path for path, step in steps if path in self._grown or step.kind == "graph"), paths[-1])


def _prefixes(holder: Holder) -> list[_Path]:
    root, texts = (holder.root, holder.file, holder.scope, holder.name), [step.text for step in holder.steps]
    return [(*root, *texts[: place + 1]) for place in range(len(texts))] or [root]


def _rising(
    analysis: IndexedRecording, loops: Sequence[TickLoop], loop: TickLoop, span: range, paths: _Paths
) -> Iterator[HostSeries]:
    own = [n for n, look in enumerate(paths.looks) if loop.has(look.tick) and look.tick in span]
    if len(own) < 2:
        return
    main = loops[0]
    for owner in [path for path, size in paths.sizes[own[-1]].items() if size > paths.sizes[own[0]][path]]:
        passes, levels = np.array(sorted(_readings(loop, span, paths, own, owner).items())).T
        gains = np.diff(levels, prepend=levels[0] - _NOISE - 1)
        smooth = np.cumsum(np.where(np.abs(gains) > _NOISE, gains, 0))
        rise = find_rise(smooth - smooth.min() + 1, passes)
        if not rise:
            continue
        hold = hold_at(paths.looks, paths.looks[own[-1]], paths.heaviest(own[-1], owner))
        rate = rate_of(levels, passes, rise.at)
        is_full = (
            hold.container and hold.container.bound and (hold.container.length or 0) >= hold.container.bound
        )
        climb = loop.tick_after(int(passes[rise.at[0]])), loop.tick_after(int(passes[rise.at[-1]]))
        before = loop.passes_at(span.start)
        onset = _onset(analysis, loop, passes, levels, int(rise.at[0]), rate)
        onset = onset if onset and onset >= before else None
        yield HostSeries(
            sources=analysis.sources,
            device="cpu",
            owner=cause_of(analysis.sources, hold),
            hold=hold,
            loop=loop.twin,
            location=loop.location,
            unit=loop.unit,
            is_main=loop is main or loop.holds(main),
            # Looks may have given out after a first run, which then says nothing of the later ones.
            is_whole=span == loop.span and (len(loop.runs) == 1 or climb[1].number >= loop.runs[1].start),
            trend=Trend.LEVELLED if is_full else rise.trend,
            passes=passes - before,
            levels=levels,
            rises=np.append(onset or passes[rise.at[0]], passes[rise.at[1:]]) - before,
            onset=Onset(onset, None) if onset else None,
            rate=rate,
            bytes=min(int(levels[-1]), round(rate * (loop.passes - before))),
            analysis=analysis,
            path=owner,
            ticks=loop,
            span=span,
            climb=climb,
            loops=loops,
            keeps_blocks=len({paths.blocks(n, owner) for n in own}) >= FEWEST_RISES,
        )


def _onset(
    analysis: IndexedRecording, loop: TickLoop, passes: Ints, levels: Ints, first: int, rate: float
) -> int | None:
    """The pass in which a rise began, if reading `first` found it just after a gap, which has no looks."""
    gaps = (each.within for device in analysis.devices.values() for each in device.history.left_out)
    edges = [(loop.passes_at(each[0].number), loop.passes_at(each[-1].number)) for each in gaps if each]
    since, before = (int(passes[first - 1]), int(levels[first - 1])) if first else (0, 0)
    starts = [start for start, end in edges if since < end and start < passes[first]]
    if not starts or rate <= 0:
        return None
    number = max(int(passes[first]) + 1 - round((levels[first] - before) / rate), since + 1, min(starts))
    return number if number < passes[first] else None


def _readings(loop: TickLoop, span: range, paths: _Paths, own: list[int], owner: _Path) -> dict[int, int]:
    """By pass, from when it was first seen. Looks of other loops, and at exit, fill in."""
    readings: dict[int, int] = {}
    # Variables share a graph, and which of them a look gives it to depends on the point in the pass.
    is_graph = paths.heaviest(own[-1], owner).graph_nodes > 0
    last = 0
    for n, look in enumerate(paths.looks):
        size, tick = paths.sizes[n][owner], look.tick or loop.span.stop
        passes = loop.passes_at(tick)
        is_after = tick >= span.stop == loop.span.stop
        if n in own and (size or readings):
            last = readings[passes] = size
        elif tick in span and 0 < 4 * size < 3 * last:
            readings[passes] = size  # the loop's own looks may keep in step with a buffer that is reset
        elif n > own[-1] and size >= last and not is_graph and (tick in span or is_after):
            readings.setdefault(passes, size)
    return readings
