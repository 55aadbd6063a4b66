"""The changes that are worth trying on a job: those that apply to it, and that it hasn't made already."""

import contextlib
from collections.abc import Iterator, Sequence

from snapview._allocator.changes import (
    BatchSize,
    Checkpoint,
    ChunkedLoss,
    EarlyZeroGrad,
    FusedAttention,
    JobChange,
    MixedPrecision,
    NoGrad,
    Optimizer,
    Release,
)
from snapview._allocator.changes.release import loop_around
from snapview._allocator.drops import has_drops
from snapview._allocator.prediction import Prediction
from snapview._allocator.workload import Coverage, Unanswerable, Workload
from snapview._diagnosis.findings import Finding
from snapview._diagnosis.peak.anatomy import NOTABLE, Peak
from snapview._diagnosis.peak.claims import tidier_setting
from snapview._diagnosis.peak.patterns import Pattern
from snapview._index.categories import Category
from snapview._index.clues import Clue
from snapview._index.device import DeviceAnalysis
from snapview._index.holders import find_holds
from snapview._index.letting_go import find_letting_go
from snapview._index.phases import Phase
from snapview._model.arrays import Ints

_BATCH_CUTS = (2, 4, 8)
_BLIND_CUT = 4  # where the file doesn't tell how much is needed
_CLASSES_TRIED = 2
_WASTEFUL = 1.15  # reserved, against allocated


def propose(base: Prediction, peak: Peak, findings: Sequence[Finding]) -> list[Prediction]:
    """A prediction for each change. Those that disturb the job least come first."""
    workload, signs = base.workload, {sign.pattern: sign for sign in peak.signs}
    device, requests = workload.device, workload.program.requests
    changes: list[JobChange] = [*_settings(workload, findings), *_releases(device, peak, findings)]
    if unused := signs.get(Pattern.UNUSED_GRAPH):
        is_all = has_drops(device) and not len(workload.rhythm.backward_starts)
        changes.append(NoGrad(None if is_all else unused.rows))
    if len(workload.rhythm.steps):
        changes.append(EarlyZeroGrad())
    if device.history.index.suggests(Clue.FOREACH)[requests.line].any():
        changes.append(Optimizer("fused"))
    for pattern, kind in ((Pattern.ATTENTION, FusedAttention), (Pattern.LOGITS, ChunkedLoss)):
        if pattern in signs:
            changes.append(kind(signs[pattern].rows))
    predictions = [base.with_change(change) for change in changes]
    if Pattern.UNUSED_GRAPH not in signs:
        predictions += _checkpoints(base)
    if requests.made_in(Phase.FORWARD, Phase.EVALUATION).any():
        predictions += _batches(base, peak)
    if _is_all_float32(workload):
        predictions.append(base.with_change(MixedPrecision()))
    if requests.are(Category.OPTIMIZER_STATE).any():
        predictions.append(base.with_change(Optimizer("sgd")))
    return predictions


def _settings(workload: Workload, findings: Sequence[Finding]) -> Iterator[JobChange]:
    totals = workload.device.device.totals
    is_wasteful = (totals.peak_reserved or 0) > _WASTEFUL * (totals.peak_allocated or 0)
    # What a job that died early would go on to need says nothing for a setting.
    is_wasteful &= not (workload.history.fatal_oom and workload.coverage is Coverage.FLOOR)
    is_promising = is_wasteful or any(finding.kind == "fragmentation" for finding in findings)
    if is_promising and (setting := tidier_setting(workload)):
        yield setting


def _releases(device: DeviceAnalysis, peak: Peak, findings: Sequence[Finding]) -> Iterator[JobChange]:
    for finding in findings:
        rows = finding.evidence.blocks
        rows = rows[device.categories[rows] != Category.GRADIENTS]  # those go with `zero_grad()`
        if finding.kind == "step_up" and len(rows) and not finding.evidence.is_unheld:
            yield _release(device, rows)
    for sign in peak.signs:
        if sign.pattern is Pattern.LOADED:
            yield Release(sign.rows, None, sign.holders, "start")
        elif sign.pattern is Pattern.OUTLIVING and sign.holders:
            yield Release(sign.rows, None, sign.holders, "backward")


def _release(device: DeviceAnalysis, rows: Ints) -> Release:
    """By all the variables that must let go."""
    holds, loop = find_holds(device.history, rows), loop_around(device, rows)
    notable = [
        hold
        for hold in holds
        if hold.bytes >= NOTABLE * holds[0].bytes and hold.holder.root not in ("cycle", "native")
    ]
    how = find_letting_go(device.history.sources, notable, loop.location if loop else None)
    return Release(rows, loop, how.names, how=how)


def _checkpoints(base: Prediction) -> list[Prediction]:
    """The better of the heaviest classes that are called more than once in a pass."""
    if not base.workload.program.requests.are(Category.ACTIVATIONS).any():
        return []
    tried = [base.with_change(Checkpoint((name,))) for name in base.workload.calls.repeated(_CLASSES_TRIED)]
    return sorted(tried, key=lambda prediction: prediction.peak)[:1]


def _batches(base: Prediction, peak: Peak) -> list[Prediction]:
    """The least cut that makes a job that died fit, or else half."""
    workload = base.workload
    recorded, capacity = recorded_batch(workload.device), base.default_capacity if peak.request else None
    if recorded and _is_a_length(workload.device, peak, recorded):
        if all(len(each.input_shape or ()) <= 2 for each in workload.device.samples.all):
            return []  # it may well be one sequence, with no batch to cut
        recorded = None
    cuts = [cut for cut in _BATCH_CUTS if cut <= (recorded or cut)]
    if capacity and not workload.coverage.vouches:
        cuts = [cut for cut in cuts if cut <= _BLIND_CUT][-1:]
    found = []
    with contextlib.suppress(Unanswerable):
        for cut in cuts:
            batch = BatchSize(
                recorded or cut, (recorded or cut) // cut, workload.trains, is_ratio=not recorded
            )
            found = [base.with_change(batch)]
            if not capacity or (found[0].has_room(capacity) and found[0].is_safe_on(capacity)):
                break
    return found


def _is_a_length(device: DeviceAnalysis, peak: Peak, size: int) -> bool:
    """Whether attention runs along this dimension, and not once for each of its entries."""
    rows = [sign.rows for sign in peak.signs if sign.pattern is Pattern.ATTENTION]
    shapes = {form.shape for each in rows for form in device.operators.forms(each) if form}
    return bool(shapes) and all(shape[-2:] == (size, size) and shape[0] % size for shape in shapes)


def recorded_batch(device: DeviceAnalysis) -> int | None:
    """The first dimension of the model's input, where all the calls that build a graph agree on it."""
    calls = [(each.grad, each.input_shape[0]) for each in device.samples.all if each.input_shape]
    sizes = {size for grad, size in calls if grad} or {size for _, size in calls}
    return sizes.pop() if len(sizes) == 1 else None


def _is_all_float32(workload: Workload) -> bool:
    """Only capture sees a dtype."""
    device, requests = workload.device, workload.program.requests
    if device.device.trace.index is None or not device.history.sightings or device.weight_copies.any():
        return False
    weights = requests.row[requests.are(Category.PARAMETERS)]
    dtypes = {form.dtype for form in device.operators.forms(weights) if form and "float" in form.dtype}
    dtypes |= {
        block.dtype
        for block in device.history.described.values()
        if block.role == "saved" and "float" in block.dtype
    }
    return dtypes == {"float32"} and not any(sample.autocast for sample in device.samples.all)
