import json
import re
import sys
from pathlib import Path

import pytest

from snapview._read import read_recording
from support.machine import SNAPVIEW, needs_torch, on_cuda, run

JOB = Path(__file__).with_name("host_jobs.py")
LINES = {
    mark[1]: number
    for number, line in enumerate(JOB.read_text().splitlines(), 1)
    if (mark := re.search(r"  # (\w+)$", line))
}

NO_GPU = ["env", "CUDA_VISIBLE_DEVICES="]

pytestmark = needs_torch


def capture(folder, prefix, *arguments, job=JOB):
    path = folder / "snap.snapview"
    done = run(*prefix, *SNAPVIEW, "capture", "-o", path, job, *arguments)
    assert done.returncode == 0, done.stderr
    report = json.loads(run(*SNAPVIEW, "report", path, "--json").stdout)
    return {**report, "output": done.stdout, "recording": read_recording(str(path))}


def finding_held_by(report, name):
    (finding,) = [each for each in report["findings"] if name in re.findall(r"\w+", each["holder"] or "")]
    return finding


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    ways = "arrays", "floats", "texts", "tensors", "total"
    return capture(tmp_path_factory.mktemp("leaky"), on_cuda(), 12, *ways)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return capture(tmp_path_factory.mktemp("healthy"), on_cuda(), 12)


@pytest.mark.parametrize(
    ("name", "rate"),
    [("arrays", 8 * 2**17), ("floats", 32 * 16_000), ("texts", 2_000_000), ("tensors", 4 * 4 * 72 * 256)],
)
def test_each_leak_has_its_line_its_rate_and_its_holder(leaky, name, rate):
    finding = finding_held_by(leaky, name)
    assert finding["kind"] == "host_leak"
    assert finding["sites"][0]["line"] == LINES[name]
    assert finding["loop"]["line"] == LINES["loop"]
    assert finding["bytes_per_iteration"] == pytest.approx(rate, rel=0.1)


def test_a_running_total_of_losses_is_a_leak_at_any_size(leaky):
    finding = finding_held_by(leaky, "total")
    assert (finding["kind"], ".item()" in finding["advice"]) == ("host_leak", True)
    assert finding["bytes_per_iteration"] < 2**14


def test_tracing_adds_no_allocation_on_the_device(tmp_path, healthy):
    traced = capture(tmp_path, on_cuda(), 12, "tensors")
    assert traced["recording"].facts.host_censuses
    assert traced["devices"][0]["events"] == healthy["devices"][0]["events"]


def test_a_healthy_job_is_sampled_and_never_traced(healthy):
    facts = healthy["recording"].facts
    assert (healthy["verdict"], healthy["warnings"], facts.host_censuses) == ("healthy", [], ())
    assert len(facts.host_samples) >= 12
    assert all(0 < sample.rss < sample.limit for sample in facts.host_samples)


def test_bounded_caches_and_growing_batches_are_no_leak(tmp_path):
    report = capture(tmp_path, on_cuda(), 24, "bounded")
    assert (report["verdict"], report["warnings"]) == ("healthy", [])


def test_a_leak_that_a_library_holds_is_found(tmp_path):
    finding = finding_held_by(capture(tmp_path, on_cuda(), 12, "logged"), "handlers")
    assert finding["sites"][0]["line"] == LINES["logged"]
    assert finding["bytes_per_iteration"] == pytest.approx(8 * 2**16, rel=0.1)


def test_with_no_gpu_a_leak_of_every_fourth_pass_is_found_and_results_are_unchanged(tmp_path):
    report = capture(tmp_path, NO_GPU, 12, "rare")
    finding = finding_held_by(report, "rare")
    assert finding["sites"][0]["line"] == LINES["rare"]
    assert finding["bytes_per_iteration"] == pytest.approx(8 * 2**19 / 4, rel=0.1)
    assert report["output"] == run(*NO_GPU, sys.executable, JOB, 12).stdout


def test_slow_looks_go_on_while_tracing_waits_for_a_seldom_leak(tmp_path):
    job = tmp_path / "train.py"
    slow = "import torch, snapview_capture.probes.looks as looks; looks._QUICK_SECONDS = 0\n"
    job.write_text(JOB.read_text().replace("import torch\n", slow))
    report = capture(tmp_path, NO_GPU, 12, "rare", job=job)
    assert finding_held_by(report, "rare")["sites"][0]["line"] == LINES["rare"]
    assert report["recording"].facts.host_censuses


def test_tracing_outlasts_a_pass_that_has_no_time_left_for_a_census(tmp_path):
    """As when a look has just taken all of that pass's pause."""
    job = tmp_path / "train.py"
    crowded = (
        "import torch; from snapview_capture.isolation.budget import Budget; "
        "refusals = iter([0]); Budget.has_left = lambda *_: True; "
        "Budget.offer = lambda *_: next(refusals, 6.0) if sys._getframe(1).f_code.co_name == '_take_census' "
        "else 6.0\n"
    )
    job.write_text(JOB.read_text().replace("import torch\n", crowded))
    report = capture(tmp_path, on_cuda(), 12, "logged", job=job)
    assert [site["line"] for site in finding_held_by(report, "handlers")["sites"][:1]] == [LINES["logged"]]


@pytest.mark.skipif(sys.platform != "linux", reason="PSS is Linux's")
def test_growth_in_a_worker_earns_a_warning(tmp_path):
    (warning,) = capture(tmp_path, NO_GPU, job=JOB.with_name("workers_job.py"))["warnings"]
    assert float(re.match(r"the worker processes gain (\S+) MiB", warning)[1]) == pytest.approx(2, rel=0.3)


def test_first_looks_that_find_no_time_are_made_up_for(tmp_path):
    """As on a slow machine: the first passes have no time to spare, and later ones none for routine."""
    job = tmp_path / "train.py"
    job.write_text(
        "import torch\n"
        "from snapview_capture.isolation.budget import Budget, Urgency\n"
        "step, total, model = 0, 0, torch.nn.Linear(4, 4).cuda()\n"
        "Budget.offer = lambda _, urgency: 0.5 * (step > 2 and urgency is not Urgency.ROUTINE)\n"
        "for step in range(12):\n"
        "    loss = sum(model(torch.ones(4, device='cuda')).split(1)).sum()\n"
        "    loss.backward()\n"
        "    total += loss\n"
    )
    assert finding_held_by(capture(tmp_path, on_cuda(), job=job), "total")["kind"] == "host_leak"


def test_a_job_that_left_no_time_for_looks_is_not_cleared_of_host_leaks(tmp_path, healthy):
    job = tmp_path / "train.py"
    job.write_text(
        "import torch\n"
        "from snapview_capture.isolation.budget import Budget\n"
        "Budget.offer, model = lambda *_: 0, torch.nn.Linear(4, 4).cuda()\n"
        "for step in range(12):\n"
        "    model(torch.ones(4, device='cuda')).sum().backward()\n"
    )
    assert "not ruled out" in capture(tmp_path, on_cuda(), job=job)["notes"][0]
    assert not any("not ruled out" in note for note in healthy["notes"])
