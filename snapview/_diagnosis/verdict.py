"""Run every check on a recording, and reach a verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from snapview._diagnosis.findings import Diagnosis, Finding, Growth, LoopLine, Rule, Verdict, gravest_first
from snapview._diagnosis.growth.judge import Rulings, judge_growth
from snapview._diagnosis.peak.oom import explain_oom
from snapview._diagnosis.peak.step_up import find_step_up
from snapview._diagnosis.wording import growth as growth_words
from snapview._diagnosis.wording import reasons
from snapview._diagnosis.wording.counts import count_of, counted
from snapview._diagnosis.wording.ooms import oom_finding
from snapview._diagnosis.wording.step_ups import step_up_finding
from snapview._index.device import DeviceAnalysis
from snapview._index.loops.choice import FEWEST_PASSES
from snapview._index.loops.loop import Loop
from snapview._index.recording import IndexedRecording
from snapview._model.device import Oom
from snapview._text import MIB, plural

_GROWTH_NOTED = 6


@dataclass(frozen=True)
class Judgement:
    diagnosis: Diagnosis
    main_loops: dict[str, Loop | None]


def judge(analysis: IndexedRecording) -> Judgement:
    recording, rulings = analysis.recording, judge_growth(analysis)
    busiest = max(
        analysis.devices.values(),
        key=lambda device: (rulings.counted[device.name] is not None, len(device.history.allocations)),
        default=None,
    )
    main = rulings.counted[busiest.name] if busiest else None
    findings = [
        growth_words.leak_finding(each, rulings.counted.get(each.series.device, main))
        for each in rulings.distinct
        if each.is_fault
    ]
    for device in analysis.devices.values():
        findings += _other_findings(device, rulings, findings)
    died = any(device.history.fatal_oom for device in analysis.devices.values())
    ending = recording.facts.ending
    if busiest and ending and ending.how == "oom" and not died:
        # Some requests are refused with no event in the trace.
        refused = Oom(busiest.device.peak_moment, 0, None, ending.stack)
        findings.append(oom_finding(busiest.history, explain_oom(busiest, refused)))
    findings = gravest_first(replace(finding, rank=recording.rank) for finding in findings)

    growth = sorted(
        (replace(each, rank=recording.rank) for each in _growth(analysis, rulings)),
        key=lambda each: -each.bytes,
    )
    stopped_early = any(notice.stopped for notice in recording.facts.notices)
    verdict: Verdict
    notes = list(_notes(analysis, rulings, growth, explained=bool(findings)))
    if findings:
        verdict, summary = findings[0].kind, findings[0].summary
    elif stopped_early:
        verdict, summary = "inconclusive", "Can't tell: the recording stopped while the job went on."
    elif rulings.untraced:
        name, rise = max(rulings.untraced.items(), key=lambda each: each[1].bytes)
        verdict, summary = "inconclusive", growth_words.untraced_summary(analysis.devices[name], rise)
        notes.insert(0, growth_words.untraced_note(analysis.devices[name], rise))
    elif busiest and main and main.completed >= FEWEST_PASSES and busiest.device.consistent:
        verdict, summary = "healthy", reasons.why_healthy(busiest, main)
        if rulings.lacks_looks:
            notes.insert(0, reasons.TOO_FEW_LOOKS)
    else:
        verdict, summary = "inconclusive", reasons.peak_instead(analysis)
        notes[:0] = [reasons.why_inconclusive(busiest, main)] if busiest else []
    warnings = [*recording.warnings, *(notice.text for notice in recording.facts.notices)]
    warnings += [
        growth_words.slow_growth_warning(each.series) for each in rulings.distinct if each.rule is Rule.SMALL
    ]
    warnings += [growth_words.unseen_warning(*each) for each in rulings.unseen]
    warnings += reasons.changed_sources(analysis)
    if analysis.wanted_loop and busiest and not busiest.loops.named:
        warnings.append(f"no loop was found at {analysis.wanted_loop.location}, so the main loop is a guess")
    diagnosis = Diagnosis(
        verdict=verdict,
        summary=summary,
        findings=tuple(findings),
        iterations=main.count if main else None,
        loop=main.location if main else None,
        how_counted=main.how if main else None,
        ending=None if stopped_early and not ending else reasons.how_it_ended(recording, died),
        died_of_oom=died or (ending is not None and ending.how == "oom"),
        notes=tuple(notes),
        warnings=tuple(dict.fromkeys(warnings)),
        stopped_early=stopped_early,
        count=count_of(busiest.loops, main) if busiest and main else None,
        growth=tuple(growth),
        loops=tuple(line for device in analysis.devices.values() for line in _loop_lines(device, None, 0)),
    )
    return Judgement(diagnosis, rulings.counted)


def _other_findings(device: DeviceAnalysis, rulings: Rulings, leaks: list[Finding]) -> list[Finding]:
    """An OOM gets one explanation: the first of growth, a step-up and the peak that accounts for it."""
    garbage, oom = rulings.garbage.get(device.name), device.history.fatal_oom
    findings = [growth_words.garbage_finding(device, garbage)] if garbage else []

    def is_explained() -> bool:
        return any(each.explains_oom and each.device == device.name for each in (*leaks, *findings))

    if not is_explained() and (step_up := find_step_up(device, rulings.explained[device.name])):
        findings.append(step_up_finding(device.history, step_up))
    if not is_explained() and oom:
        findings.append(oom_finding(device.history, explain_oom(device, oom)))
    return findings


def _growth(analysis: IndexedRecording, rulings: Rulings) -> Iterator[Growth]:
    yield from map(growth_words.series_growth, rulings.distinct)
    for name, garbage in rulings.garbage.items():
        if garbage.loop:
            yield growth_words.garbage_growth(analysis.devices[name], garbage, garbage.loop)
    for name, streams in rulings.streams.items():
        yield growth_words.stream_growth(analysis.devices[name], streams)


def _notes(
    analysis: IndexedRecording, rulings: Rulings, growth: list[Growth], *, explained: bool
) -> Iterator[str]:
    harmless = [
        each for each in growth if each.outcome in ("retained", "peak") and each.rule is not Rule.SMALL
    ]
    noted = [each for each in harmless if each.device != "cpu" or each.bytes >= MIB][:_GROWTH_NOTED]
    yield from map(growth_words.growth_sentence, noted)
    if rest := len(harmless) - len(noted):
        yield f"`snapview report --explain` lists {plural(rest, 'more small rise')}."
    for name, device in analysis.devices.items():
        yield from reasons.harmless_events(device, rulings.counted[name], explained=explained)


def _loop_lines(device: DeviceAnalysis, parent: Loop | None, depth: int) -> Iterator[LoopLine]:
    for loop in device.loops.children(parent):
        count, is_main = counted(loop.count, device.loops.unit(loop)), loop is device.loops.main
        yield LoopLine(
            device.name, loop.location, depth, count, len(loop.runs), loop.how, loop.cut_short, is_main
        )
        yield from _loop_lines(device, loop, depth + 1)
