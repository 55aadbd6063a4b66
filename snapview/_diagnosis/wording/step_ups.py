"""A step-up as a finding, with what to change."""

from collections.abc import Iterable
from dataclasses import replace

from snapview._diagnosis.findings import Evidence, Finding
from snapview._diagnosis.peak.step_up import Carried, StepUp
from snapview._diagnosis.wording.advice import CAPTURE_NAMES_IT, for_leak
from snapview._index.history import History
from snapview._index.holders import Hold
from snapview._index.letting_go import LettingGo
from snapview._query.groups import sites_of
from snapview._text import format_size

_MOST_NAMES = 6
_LATE_ZERO_GRAD = "The last step's gradients stay through the forward pass. Call zero_grad() before it."
_UNSEEN = "No variable was seen to hold them by then. A reference cycle may: try gc.collect() between passes."
_SEEN_LATER = (
    "That holder is only likely: it was seen with another block from the same line. "
    "If a reference cycle has these, try gc.collect() between passes."
)
_IN_TIME = "before the next pass makes its own"


def step_up_finding(history: History, step_up: StepUp) -> Finding:
    size, holds = history.bytes_of(step_up.rows), list(step_up.holds.values())
    finding = Finding(
        kind="step_up",
        device=history.name,
        bytes=size,
        summary=f"Step-up on {history.name}: {format_size(size)} of the previous pass is still bound when "
        f"the next one allocates; releasing it {_effect(history, step_up)}.",
        advice=_advice(step_up, captured=bool(history.sightings)),
        sites=sites_of(history, step_up.rows),
        holder=holds[0].line if holds else None,
        stored_at=step_up.stores,
        loop=step_up.loop.location,
        details=tuple(f"Also still bound: {hold.line}." for hold in holds[1:3]),
        explains_oom=history.fatal_oom is not None,
        evidence=Evidence(step_up.moment, step_up.rows, holder_steps=holds[0].parts if holds else ()),
    )
    if step_up.carried is Carried.UNSEEN:
        return replace(finding, advice=_UNSEEN, evidence=replace(finding.evidence, is_unheld=True))
    if step_up.carried is Carried.AS_GRADIENTS:
        return replace(finding, advice=_LATE_ZERO_GRAD, stored_at=(), details=())
    return _as_leak(history, finding, holds[0]) if step_up.carried is Carried.FOR_GOOD else finding


def _effect(history: History, step_up: StepUp) -> str:
    if history.fatal_oom:
        return "avoids the OOM" if step_up.avoids_oom else "gets past this allocation"
    share = step_up.saving / history.device.allocated.max()
    return f"lowers the peak by {format_size(step_up.saving)} ({share:.0%})"


def _as_leak(history: History, finding: Finding, hold: Hold) -> Finding:
    return replace(
        finding,
        kind="leak",
        summary=f"Leak on {history.name}: the first iteration kept {format_size(finding.bytes)}, and the "
        "second filled the device.",
        advice=for_leak(history.sources, hold),
        bytes_per_iteration=finding.bytes,
        since_iteration=1,
        details=(
            "The evidence is thin: it grew only once, but the source adds to the holder in every pass.",
        ),
    )


def _advice(step_up: StepUp, *, captured: bool) -> str:
    how, iterator = step_up.letting_go, step_up.iterator
    name, heaviest = next(iter(step_up.holds.items()), ("", None))
    if heaviest is None or heaviest.holder.root == "native" or not how.names:
        hint = "" if captured else f" {CAPTURE_NAMES_IT}"
        return (
            "Unless the next pass reads them, delete the variables that hold them at the end of each pass, "
            f"or move the loop's body into a function.{hint}"
        )
    if iterator and name in how.deleted:
        return (
            f"`{iterator}` keeps its last item while it fetches the next, so `del {name}` is likely not "
            f"enough. Loop without `{iterator}`, and end each pass with `del {name}`."
        )
    advice = []
    if how.inner:
        advice.append(f"Release {quoted(how.inner)} {_IN_TIME}: delete it, or set it to None.")
    if how.emptied:
        advice.append(f"Take them out of {quoted(how.emptied)} {_IN_TIME}.")
    if statement := releasing_statement(replace(how, deleted=how.deleted[:_MOST_NAMES])):
        alternative = "" if advice or how.unset else ", or move the loop's body into a function"
        advice.append(f"End each pass with {statement}{alternative}.")
    if heaviest.passes_through("ctx"):
        advice.append("Tensors set on ctx outlive backward(); use ctx.save_for_backward.")
    if step_up.holds_are_likely:
        advice.append(_SEEN_LATER)
    return " ".join(advice)


def releasing_statement(how: LettingGo) -> str:
    """For the variables, if there are any."""
    statements = [f"del {', '.join(how.deleted)}"] if how.deleted else []
    statements += [f"{name} = None" for name in how.unset]
    return quoted(["; ".join(statements)]) if statements else ""


def quoted(names: Iterable[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)
