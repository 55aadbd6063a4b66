"""Records one marked test, and judges the recording."""

import contextlib
import hashlib
import importlib.util
import os
import re
import shlex
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest

from snapview._diagnosis.analysis import Analysis
from snapview._diagnosis.gate import failures
from snapview._diagnosis.overall import combine
from snapview._diagnosis.summary import summarize
from snapview._errors import SnapviewError
from snapview._launch.files import check_output
from snapview._model.device import BEFORE_TRACE, Device
from snapview._read import read_recording
from snapview._report.text import brief_text
from snapview._text import GIB, format_size, parse_size, printable
from snapview_capture.api import record_stream
from snapview_capture.options import Options, name_job

_LONGEST_NAME = 100


@dataclass(frozen=True)
class MarkerLimits:
    max_peak: int | None = None
    max_leak: int | None = None

    @classmethod
    def of(cls, marker: pytest.Mark) -> "MarkerLimits":
        if marker.args or not marker.kwargs.keys() <= {"max_peak", "max_leak"}:
            raise SnapviewError('the marker takes max_peak and max_leak, by name, as in max_peak="2GiB"')
        return cls(**{name: _size(name, value) for name, value in marker.kwargs.items()})


class MarkedTest:
    """Recording begins as this is made."""

    def __init__(self, item: pytest.Item, marker: pytest.Mark) -> None:
        self._item = item
        self._written: list[str] = []
        self._refusal: SnapviewError | None = None
        self._recording = contextlib.ExitStack()
        try:
            self._limits = MarkerLimits.of(marker)
            self._recording.enter_context(record_stream(_options(item), self._written))
        except SnapviewError as error:
            self._refusal = error

    def finish(self, error: BaseException | None) -> BaseException | None:
        """`error` is what the test raised. Returns what it is to fail with, if it has not failed already."""
        if error is not None:
            self._recording.__exit__(type(error), error, error.__traceback__)
            self._explain(error)
            return None
        self._recording.close()
        try:
            complaint = self._complaint()
        except SnapviewError as refusal:
            complaint = f"snapview: {printable(str(refusal))}"
        except Warning as warning:  # made an error by -W
            return warning
        return pytest.fail.Exception(complaint, pytrace=False) if complaint else None

    def _complaint(self) -> str | None:
        if self._refusal:
            raise self._refusal
        if not self._written:
            self._warn("the whole process is being recorded, so this test's memory is not checked")
            return None
        path, limits = self._written[0], self._limits
        analysis = Analysis(read_recording(path))
        overall = combine([summarize(analysis)])
        failed = list(failures(overall, limits.max_leak, None))
        for name, device in analysis.devices.items():
            if limits.max_peak is not None and (peak := _own_peak(device.device)) > limits.max_peak:
                inherited = " (the report below also counts what was there before the test)"
                failed.append(
                    f"its memory on {name} peaks at {format_size(peak)}, "
                    f"above the limit of {format_size(limits.max_peak)}"
                    + (inherited if device.device.allocated[0] else "")
                )
        if overall.diagnosis.stopped_early:
            failed.append("the recording stopped while the test went on, so it cannot vouch for the test")
        if failed:
            return f"snapview: {'; '.join(failed)}\n\n{brief_text(overall)}\n\n{self._keep(path)}"
        os.unlink(path)
        if not any(device.device.end for device in analysis.devices.values()):
            self._warn(
                "the test allocated nothing that is recorded; on a machine with a GPU, CPU tensors count "
                "only under CUDA_VISIBLE_DEVICES=''"
            )
        elif limits.max_leak is not None and overall.diagnosis.verdict == "inconclusive":
            self._warn("max_leak was not checked: repeat the work in a loop, ten times or so")
        return None

    def _explain(self, error: BaseException) -> None:
        """A test that failed by itself keeps its recording only if it ran out of memory."""
        for path in self._written:
            recording = read_recording(path) if isinstance(error, Exception) else None
            if recording and recording.facts.ending and recording.facts.ending.how == "oom":
                text = brief_text(combine([summarize(Analysis(recording))]))
                self._item.add_report_section("call", "snapview", f"{text}\n\n{self._keep(path)}")
            else:
                os.unlink(path)

    def _keep(self, path: str) -> str:
        self._item.user_properties.append(("snapview", path))
        return f"To browse it: {printable(shlex.join(['snapview', 'open', path]))}"

    def _warn(self, text: str) -> None:
        line = (self._item.location[1] or 0) + 1
        warnings.warn_explicit(f"snapview: {text}", pytest.PytestWarning, str(self._item.path), line)


def _size(name: str, value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, str):
        return parse_size(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 2**63:
        return int(value)
    raise SnapviewError(f'{name}={value!r} is not a size; give bytes, or text such as "512MiB"')


def _options(item: pytest.Item) -> Options:
    if importlib.util.find_spec("torch") is None:
        raise SnapviewError("torch is not installed, so there is nothing to record")
    config = item.config
    if chosen := config.getoption("snapview_dir"):
        folder = config.invocation_params.dir / Path(chosen).expanduser()
    else:
        folder = config._tmp_path_factory.getbasetemp() / "snapview"  # type: ignore[attr-defined]
    with contextlib.suppress(OSError):  # `check_output` says why
        folder.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w.-]+", "_", item.name, flags=re.ASCII)[:_LONGEST_NAME]
    digest = hashlib.sha256(ascii(item.nodeid).encode()).hexdigest()[:8]
    # A compact recording's usual bound could leave out the middle of a long test, and its peak with it.
    options = Options(str(folder / f"{name}-{digest}.snapview"), name_job(), max_size=GIB)
    check_output(options)
    return options


def _own_peak(device: Device) -> int:
    """Without what fixtures and earlier tests left there, so that the order of tests doesn't matter."""
    blocks = device.allocations
    return int(blocks.level(blocks.size, device.end, (blocks.born != BEFORE_TRACE).nonzero()[0]).max())
