"""The sentences of a diagnosis that has no finding to speak for it."""

from collections.abc import Iterator

import numpy as np

from snapview._diagnosis.peak.anatomy import explain_peak
from snapview._diagnosis.wording import peaks
from snapview._diagnosis.wording.counts import counted
from snapview._index.device import DeviceAnalysis
from snapview._index.loops.choice import FEWEST_PASSES
from snapview._index.loops.loop import Loop
from snapview._index.recording import IndexedRecording
from snapview._index.stack_index import Trait
from snapview._model.recording import Recording
from snapview._text import format_size, plural
from snapview_capture.origin import Origin, origin_of

_NOTABLE = 0.05  # of the peak
_UNJUDGED = "Growth can't be judged:"
_RECORD = f"Record {FEWEST_PASSES} or more iterations with `snapview capture`"
TOO_FEW_LOOKS = (
    "A leak in host memory is not ruled out: capture finished fewer than three looks at the variables in "
    "the main loop."
)


def why_healthy(device: DeviceAnalysis, main: Loop) -> str:
    peak = format_size(device.device.allocated.max())
    return f"No leak in {counted(main.count, device.loops.unit(main))}; {device.name} peaks at {peak}."


def peak_instead(analysis: IndexedRecording) -> str:
    """What a file that is too short or too bare to judge does show."""
    if not analysis.devices:
        return "Nothing was allocated on any device."
    return peaks.headline(explain_peak(analysis.fullest, analysis.fullest.loops.main, None))


def why_inconclusive(device: DeviceAnalysis, main: Loop | None) -> str:
    history = device.history
    traced = history.stack[history.first_row_from(0) :]
    if not device.device.consistent:
        return f"{_UNJUDGED} the trace contradicts itself or the final state. {_RECORD}."
    if len(traced) < 2:
        return (
            f"{_UNJUDGED} the file has a state but no history. {_RECORD}, or give several dumps of the run."
        )
    if main is not None:
        return f"{_UNJUDGED} the file has {plural(main.count, 'complete iteration')}. {_RECORD}."
    if not history.index.has_python[traced].any():
        return f"{_UNJUDGED} the trace has no Python stacks, so no loop was found. {_RECORD}."
    return f"{_UNJUDGED} no loop was found in the trace. {_RECORD}, or mark them with snapview.step()."


def harmless_events(device: DeviceAnalysis, main: Loop | None, *, explained: bool) -> Iterator[str]:
    """What makes a memory curve look alarming and is not a fault."""
    history = device.history
    if caught := len(device.device.ooms) - (history.fatal_oom is not None):
        yield (
            f"{device.name} ran out of memory {plural(caught, 'time')}, and the job caught that and went on."
        )
    if explained or not device.device.end or not device.device.consistent:
        return
    notable = _NOTABLE * device.device.allocated.max()
    rows = history.live_rows(int(main.last_allocations[-1]) if main else device.device.end)
    traits = history.index.traits[history.stack[rows]]
    made_once = (history.allocations.born[rows] >= 0) & (traits == Trait.OPTIMIZER)
    if main is not None:
        made_once &= history.allocations.born[rows] < main.starts[len(main.starts) // 2]
    if main is not None and (state := history.bytes_of(rows[made_once])) >= max(notable, 1):
        yield (
            f"The rise of {format_size(state)} at the first step is the optimizer's state, which "
            "is made once."
        )
    if main is not None and main.completed >= FEWEST_PASSES and device.device.trace.index is not None:
        yield from _varying_peaks(device, main, notable)


def _varying_peaks(device: DeviceAnalysis, main: Loop, notable: float) -> Iterator[str]:
    starts = main.starts[1 : main.completed]
    curve = device.device.allocated[: main.ends[main.completed - 1] + 1]
    needs = np.maximum.reduceat(curve, starts) - curve[starts]
    if np.ptp(needs) > 4 * notable:
        yield (
            f"Iterations need from {format_size(needs.min())} to {format_size(needs.max())} each. "
            "Reserved memory rises with each new largest one, and stays cached."
        )


def how_it_ended(recording: Recording, died_of_oom: bool) -> str | None:
    ending = recording.facts.ending
    if ending is None:
        if recording.running:
            return "The job is still running."
        if recording.facts.job is not None:
            return "The job was killed without warning, as by SIGKILL, unless it still runs elsewhere."
        return "The trace ends in an OOM." if died_of_oom else None
    if ending.how == "detached":
        return "The job went on after snapview let go of it."
    if ending.how == "oom":
        return "The job ran out of memory."
    if ending.how == "signal":
        return f"The job was ended by {ending.detail or 'a signal'}."
    if ending.how == "exception":
        return f"The job raised {ending.detail or 'an exception'}."
    return f"The job exited with status {ending.status}." if ending.status else "The job ended normally."


def changed_sources(analysis: IndexedRecording) -> Iterator[str]:
    """A warning for each file on disk whose lines a report may quote, and that is not the one that ran."""
    index = analysis.index
    for file in dict.fromkeys(index.site_frame(site).file for site in np.unique(index.site).tolist()):
        if origin_of(file) >= Origin.LIBRARY and analysis.sources.has_changed(file):
            yield f"{file} on disk no longer matches the recording, so the lines shown from it may be wrong"
