"""Gives each of a device's rising stacks to its owner, and to the loop that it leaks in."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from snapview._diagnosis.findings import Rule
from snapview._diagnosis.growth.device_series import DeviceSeries
from snapview._diagnosis.growth.left_out import find_onset, passes_of_births
from snapview._diagnosis.growth.rules import Ruling, rule_on
from snapview._diagnosis.growth.stacks import RisingStack, live_series, rising_stacks
from snapview._diagnosis.growth.trends import FEWEST_RISES, Trend
from snapview._index.device import DeviceAnalysis
from snapview._index.history import History
from snapview._index.holders import Hold, find_holds
from snapview._index.loops.loop import Loop
from snapview._index.stack_index import Trait
from snapview._index.stores import cause_of


def rule_on_device(device: DeviceAnalysis, explained: set[int]) -> list[Ruling]:
    """Stacks in `explained` have another cause. One that is no fault in one loop may yet be in another."""
    history, rulings, decided = device.history, [], set(explained)
    for loop in sorted(device.loops.all, key=lambda loop: _priority(device, loop)):
        for span, is_whole in _spans(history, loop).items():
            rising = [each for each in rising_stacks(history, loop, span) if each.stack not in decided]
            for series in _by_owner(device, loop, span, rising, is_whole=is_whole):
                ruling = rule_on(series)
                goes_on = ruling.is_fault or (ruling.rule is Rule.SMALL and is_whole)
                rulings.append(_in_outer_loop(device, series) or ruling if goes_on else ruling)
                # What has levelled off over the whole job is not judged again by the part in which it rose.
                if goes_on or (series.trend is Trend.LEVELLED and series.is_main and is_whole):
                    decided |= series.lineages
    return rulings


def _is_main(device: DeviceAnalysis, loop: Loop) -> bool:
    main = device.loops.main
    return main is not None and (loop is main or loop.encloses(main))


def _priority(device: DeviceAnalysis, loop: Loop) -> tuple[bool, bool, bool, int]:
    """The main loop, one that the job died in, and then the others from the outside in."""
    loops = device.loops
    return loop is not loops.main, not loop.cut_short, not _is_main(device, loop), -loops.work(loop).blocks


def _spans(history: History, loop: Loop) -> dict[range, bool]:
    """The passes to judge together, and whether they are the whole loop.

    First all of them, less a closing evaluation that shares the loop with training; then the last runs.
    """
    if history.index.has(Trait.COMPILER)[loop.stack] or (
        loop.completed < FEWEST_RISES and not loop.cut_short
    ):
        return {}
    runs = [range(run.start, min(run.stop, loop.completed)) for run in loop.runs[-2:]]
    backward = history.allocations.born[history.has(Trait.BACKWARD)]
    trained = int((loop.starts[: loop.completed] < (backward[-1] if len(backward) else 0)).sum())
    wholes = [range(trained)] if 2 * trained > loop.completed > trained + FEWEST_RISES else []
    spans = dict.fromkeys([*wholes, range(loop.completed)], True)
    for run in (runs[-1], max(runs, key=len)):
        spans.setdefault(run, False)
    return spans


def _by_owner(
    device: DeviceAnalysis, loop: Loop, span: range, rising: list[RisingStack], *, is_whole: bool
) -> Iterator[DeviceSeries]:
    """The owner is a holder where a look saw one. The other stacks that rise alike are taken to share one."""
    history = device.history
    for trend in Trend:
        owners: dict[Hashable, tuple[Hold | None, list[RisingStack]]] = {}
        for each in sorted((each for each in rising if each.trend is trend), key=lambda each: -each.rate):
            hold = _hold(history, loop, span, each)
            owners.setdefault(hold and cause_of(history.sources, hold), (hold, []))[1].append(each)
        # Some of a graph's nodes hide what they save, and C++ may; such blocks go with those that were seen.
        hiding = [stacks for hold, stacks in owners.values() if hold and _hides_blocks(hold)]
        if hiding and None in owners:
            hiding[0].extend(owners.pop(None)[1])
        for owner, (hold, stacks) in owners.items():
            yield _series(device, loop, span, stacks, owner, hold, is_whole=is_whole)


def _hides_blocks(hold: Hold) -> bool:
    return hold.passes_through("graph") or hold.holder.root == "native"


def _hold(history: History, loop: Loop, span: range, rising: RisingStack) -> Hold | None:
    """Of the blocks of the last run, if it has enough: those of earlier ones may have been handed on."""
    rows, per_pass = rising.witnesses, max(1, len(rising.witnesses) // len(rising.rises))
    run = next(run for run in loop.runs if span[-1] in run)
    recent = rows[history.allocations.born[rows] >= loop.starts[run.start]]
    end = int(loop.last_allocations[span[-1]]) + 1
    for chosen in (recent, rows) if len(recent) >= FEWEST_RISES * per_pass else (rows,):
        holds = find_holds(history, chosen, per_pass, end)
        # A variable that has only one pass's blocks has them in hand, and is not why the others stay.
        if holds and (rising.replaces or sum(len(hold.blocks) for hold in holds) > per_pass):
            return _with_siblings(holds)
    return None


def _with_siblings(holds: list[Hold]) -> Hold:
    """One line may feed several growing containers, as the values and the indices of `topk` do."""
    others = {hold.container_path: hold for hold in holds[1:] if hold.growing is not None}
    others.pop(holds[0].container_path, None)
    return replace(holds[0], siblings=tuple(others.values()))


def _series(
    device: DeviceAnalysis,
    loop: Loop,
    span: range,
    stacks: list[RisingStack],
    owner: Hashable,
    hold: Hold | None,
    *,
    is_whole: bool,
) -> DeviceSeries:
    history, heaviest = device.history, stacks[0]
    moments = (loop.ends if heaviest.replaces else loop.last_allocations)[span.start : span.stop]
    members = np.concatenate([each.members for each in stacks])
    numbers = loop.numbers - loop.numbers[span.start] + loop.numbers[0]
    # A block adds to the count only once it has outlived what each pass carries, so go by its birth.
    births = passes_of_births(history, loop, heaviest.rows)
    first = births[births >= heaviest.rises[0] - 2].min(initial=heaviest.rises[0])
    rises = np.append(first, heaviest.rises[1:])
    levels, rate = (
        live_series(history, members, moments, history.allocations.size),
        sum(each.rate for each in stacks),
    )
    onset = None if span.start else find_onset(history, loop, members, rises, levels, rate)
    return DeviceSeries(
        sources=history.sources,
        device=device.name,
        owner=owner or (device.name, int(history.index.site[heaviest.stack])),
        hold=hold,
        loop=loop,
        location=loop.location,
        unit=device.loops.unit(loop),
        is_main=_is_main(device, loop),
        is_whole=is_whole,
        trend=heaviest.trend,
        passes=numbers[span.start : span.stop],
        levels=levels,
        rises=np.append(onset.number if onset else numbers[first], numbers[rises[1:]]),
        onset=onset,
        rate=rate,
        bytes=sum(history.bytes_of(each.rows) for each in stacks),
        analysis=device,
        span=span,
        stacks=stacks,
    )


def _in_outer_loop(device: DeviceAnalysis, series: DeviceSeries) -> Ruling | None:
    """A leak that strikes once for each run of a loop belongs to the loop around it, if source shows one."""
    outer = device.loops.parent(series.loop)
    if device.loops.named or outer is None or not outer.located:
        return None
    # A recording may begin within a pass of the outer loop, and then has a run more than that has passes.
    if not len(series.rises) <= max(len(outer.starts), len(series.loop.runs)) + 1 < series.loop.completed:
        return None
    span = range(outer.completed)
    again = [each for each in rising_stacks(device.history, outer, span) if each.stack in series.lineages]
    again = sorted((each for each in again if each.trend is Trend.STEADY), key=lambda each: -each.rate)
    if not again:
        return None
    moved = _series(device, outer, span, again, series.owner, series.hold, is_whole=True)
    return _in_outer_loop(device, moved) or rule_on(moved)
