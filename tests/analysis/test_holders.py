"""Several leaks in one real job are told apart by their holders, and each gets its own advice."""

import pytest

from snapview._load import diagnose_files
from support.machine import SNAPVIEW, needs_torch, run

pytestmark = needs_torch
MIB = 2**20
JOB = """\
import collections
import torch

def block(mib):
    return torch.zeros(mib * 2**18, device="cuda" if torch.cuda.is_available() else "cpu")

class Meter:
    seen = []

def remember(value, memory={}):
    memory[len(memory)] = value

def main():
    replay, firsts, errors, scores, labels = collections.deque(maxlen=100), [], [], [], []
    weight, total = block(1).requires_grad_(), 0
    for _ in range(10):
        replay.append(block(1))
        firsts.append(block(2)[:4])
        Meter.seen.append(block(3))
        remember(block(4))
        total = total + (weight * block(1)).sum()
        try:
            fail(block(5))
        except ValueError as error:
            errors.append(error)
        pair = block(1), block(1)
        scores.append(pair[0])
        labels.append(pair[1])

def fail(batch):
    raise ValueError

main()
"""


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    folder = tmp_path_factory.mktemp("holders")
    (folder / "train.py").write_text(JOB)
    job = run(*SNAPVIEW, "capture", "train.py", cwd=folder)
    assert job.returncode == 0, job.stderr
    return diagnose_files([str(folder / "snap.pickle")]).diagnosis


@pytest.fixture
def findings(diagnosis):
    return diagnosis.findings


def held_by(findings, name):
    (finding,) = [finding for finding in findings if name in finding.holder]
    return finding


@pytest.mark.parametrize(
    ("name", "mib", "line", "advice"),
    [
        ("local firsts", 2, 18, ".clone()"),
        ("class attribute Meter.seen", 3, 19, "Create it in __init__"),
        ("default argument memory", 4, 11, "Default to None"),
        ("local total", 1, 21, "add .item()"),
        ("local errors", 5, 25, "str(error)"),
    ],
)
def test_each_holder_is_one_finding(findings, name, mib, line, advice):
    finding = held_by(findings, name)
    assert finding.bytes_per_iteration == pytest.approx(mib * MIB, rel=0.05)
    assert [store.line for store in finding.stored_at] == [line]
    assert advice in finding.advice


def test_there_are_no_others(findings):
    assert [finding.kind for finding in findings] == ["leak"] * 6


def test_a_line_that_feeds_two_lists_has_both_named(findings):
    assert held_by(findings, "scores") is held_by(findings, "labels")
    assert "(the same line also feeds train.py main() local " in held_by(findings, "scores").holder


def test_a_holder_whose_bound_fits_is_no_leak_and_gives_the_size_that_it_will_reach(diagnosis):
    (growth,) = [each for each in diagnosis.growth if "local replay" in each.holder]
    assert (growth.outcome, growth.rule.value) == ("retained", "bounded")
    assert "bounded at 100 entries, and will reach 100.0 MiB." in " ".join(diagnosis.notes)


def test_a_view_gives_both_sizes(findings):
    assert held_by(findings, "firsts").details == ("A view of 16 B keeps a storage of 2.0 MiB.",)
