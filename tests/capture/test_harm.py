"""Awkward jobs run under capture as they do without it, and their recordings survive."""

import ast
import json
import os
import sys
from pathlib import Path

import pytest

from snapview_capture.output.paths import rank_in_environment
from support.machine import SNAPVIEW, needs_torch, on_cuda, run

JOB = Path(__file__).with_name("jobs") / "awkward.py"
(DEEDS,) = [
    [name.id for name in node.value.elts]
    for node in ast.parse(JOB.read_text()).body
    if isinstance(node, ast.Assign) and node.targets[0].id == "DEEDS"
]


@pytest.fixture(scope="module")
def awkward(launch, capture, interpreter):
    return launch(*interpreter["on"], interpreter["python"], JOB), capture(JOB, **interpreter)


@pytest.mark.parametrize("deed", DEEDS)
def test_it_comes_out_as_it_would_have(awkward, deed):
    alone, captured = awkward
    assert captured.said[deed] == alone.said[deed]


def test_nothing_is_added_to_the_jobs_own_output(awkward):
    alone, captured = awkward
    assert "snapview: " not in captured.process.stderr
    assert len(captured.process.stderr.splitlines()) < len(alone.process.stderr.splitlines()) + 40


def test_the_recording_is_whole_after_its_descriptor_was_closed_and_its_file_deleted(awkward):
    run = awkward[1]
    assert (run.recording.devices[0].allocations.requested == 1234).sum() == 5
    assert run.recording.facts.ending.status == 0
    assert not run.recording.facts.notices


def test_a_very_deep_stack_keeps_its_two_ends(awkward):
    run = awkward[1]
    allocations = run.recording.devices[0].allocations
    (stack,) = allocations.stack[allocations.requested == 4321]
    frames = run.recording.stacks[stack]
    assert (run.tag(stack), frames[-1].function) == ("deep", "<module>")
    assert len(frames) < 1100


def script(folder, text):
    (folder / "job.py").write_text(text)
    return folder / "job.py"


def test_a_file_that_the_job_writes_at_the_recordings_path_stays_the_jobs(capture, tmp_path):
    text = """
import torch
for _ in range(5):
    torch.ones(1, device="cuda")
open("snap.pickle", "w").write("mine" * 100_000)
for _ in range(5):
    torch.empty(4321, dtype=torch.uint8, device="cuda")
"""
    run = capture(script(tmp_path, text), folder=tmp_path)
    assert (tmp_path / "snap.pickle").read_text() == "mine" * 100_000
    recording = run.read("snap.process2.pickle")
    assert (recording.devices[0].allocations.requested == 4321).sum() == 5
    assert "is lost" in recording.facts.notices[0].text


def test_a_heartbeat_never_asks_the_allocator_while_another_thread_may_hold_it(launch, tmp_path):
    text = """
import json, sys, threading, time, torch, snapview
from snapview_capture.history.cuda import history
from snapview_capture.isolation import safe_point

safe_point._BUSY_SECONDS = 0.3  # so that one slow beat on a busy machine doesn't pass for work

def heartbeat():
    while not stop.wait(0.01):
        pass

def count_events(stats, original=history.count_events):
    askers.add(threading.current_thread().name)
    return original(stats)

askers, stop, history.count_events = set(), threading.Event(), count_events
with snapview.record():
    torch.ones(1, device="cuda")
    thread = threading.Thread(target=heartbeat)
    threading.Timer(0.1, thread.start).start()
    end = time.monotonic() + 1.5
    while time.monotonic() < end:  # within `threading`, this thread would rightly be taken to hold no lock
        torch.ones(1, device="cuda")
    names = sorted(askers)
stop.set()
print(json.dumps(names))
"""
    assert launch(*on_cuda(), sys.executable, script(tmp_path, text)).said == ["MainThread"]


def test_reading_a_graph_survives_another_threads_backward_pass(launch, tmp_path):
    text = """
import threading, time, torch
from snapview_capture.probes.holders.tensors import Tensors

def look():
    while time.monotonic() < stop:
        for node in nodes:
            list(map(tensors.extent, tensors.saved(node)))

torch.cuda.memory._record_memory_history(context="alloc", stacks="python", max_entries=100)
weight, tensors, nodes = torch.ones(8, device="cuda", requires_grad=True), Tensors(torch), []
stop, thread = time.monotonic() + 3, threading.Thread(target=look)
thread.start()
while thread.is_alive():
    values = [weight]
    values += ((values[-1] + 1).sin() for _ in range(20))
    nodes = [value.grad_fn for value in values[1:]]
    values[-1].sum().backward()
print(len(tensors.saved((weight + 1).sin().grad_fn)))
"""
    assert launch(*on_cuda(), sys.executable, script(tmp_path, text)).said == 1


def test_a_forecast_keeps_to_the_jobs_own_cap(capture, launch, tmp_path):
    text = """
import torch
torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
kept = []
for _ in range(8):
    kept.append(torch.ones(2**23, device="cuda"))
"""
    capture(script(tmp_path, text), folder=tmp_path)
    report = json.loads(launch(*SNAPVIEW, "report", "--json", tmp_path / "snap.pickle").process.stdout)
    assert "full in about 24 more" in report["summary"]
    assert "1.0 GiB" in " ".join(report["findings"][0]["details"])


def test_a_block_of_recording_leaves_no_session_behind(launch, tmp_path):
    text = """
import gc, time, torch, snapview
for _ in range(3):
    with snapview.record():
        torch.ones(1, device="cuda")
for _ in range(100):  # until the alarm's thread has ended
    time.sleep(0.05)
    gc.collect()
    if not (left := sum(type(each).__name__ in ("CaptureSession", "Recorder") for each in gc.get_objects())):
        break
print(left)
"""
    assert launch(*on_cuda(), sys.executable, script(tmp_path, text)).said == 0


@needs_torch
def test_a_job_that_imports_torch_and_dies_is_not_said_never_to_have(capture, tmp_path):
    run = capture(script(tmp_path, "import os, torch; os.kill(os.getpid(), 9)"), on=[])
    assert "nothing was recorded: the job imported torch" in run.process.stderr


@pytest.mark.parametrize(
    ("environment", "rank"),
    [
        ({"SLURM_PROCID": "0"}, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "1"}, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "2"}, 0),
        ({"SLURM_PROCID": "3"}, 3),
        ({"RANK": "16"}, None),
        ({"RANK": "1", "WORLD_SIZE": "2"}, 1),
    ],
)
def test_slurms_only_task_and_an_adapters_rank_are_no_ranks(monkeypatch, environment, rank):
    monkeypatch.setattr(os, "environ", environment)
    assert rank_in_environment() == rank


def test_the_crash_dump_gives_way_when_the_reopened_file_gets_its_number(tmp_path):
    job = """
import os
from snapview_capture.output.crash_dump import crash_dump
from snapview_capture.output.stream import Stream
dump, stream = crash_dump(), Stream("recording")
dump.enable()
dump.send_to(stream.descriptor)
os.closerange(3, 4096)
stream.regain()
dump.send_to(stream.descriptor)
dump.discard()
stream.append(b"still written")
"""
    result = run(sys.executable, "-c", job, cwd=tmp_path)
    assert (tmp_path / "recording").read_bytes().endswith(b"still written"), result.stderr
