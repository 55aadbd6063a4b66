"""The advice for a step-up reaches all of its holders from the loop, and cures the job."""

import pytest

from support.machine import SNAPVIEW, needs_torch, on_cuda, run

pytestmark = needs_torch
VIEWER = """
import collections
recent = collections.deque(maxlen=1)
def show(image):
    global latest
    latest = image
def push(image):
    recent.append(image)
"""
JOB = """
import torch, viewer
class Keeper:
    pass
keeper = Keeper()
def block(mib=256):
    return torch.ones(mib * 2**18, device="cuda")
for _ in range(6):
    {body}
    {cure}
"""


@pytest.fixture
def capture(tmp_path):
    def capture(body, cure=""):
        (tmp_path / "viewer.py").write_text(VIEWER)
        (tmp_path / "train.py").write_text(JOB.format(body=body, cure=cure))
        return run(*on_cuda(0.3), *SNAPVIEW, "capture", "train.py", cwd=tmp_path)

    return capture


@pytest.mark.parametrize(
    ("body", "statement"),
    [
        ("viewer.show(block())", "viewer.latest = None"),
        ("image = block(); viewer.show(image)", "del image; viewer.latest = None"),
        ("viewer.show(block(160)); mask = block(130)", "del mask; viewer.latest = None"),
        ("Keeper.last = block()", "Keeper.last = None"),
    ],
)
def test_the_fix_and_the_remedy_give_one_statement_that_works(capture, body, statement):
    said = capture(body).stderr
    assert f"End each pass with `{statement}`." in said
    assert f"enough to end each pass with `{statement}`." in said
    assert capture(body, statement).returncode == 0


@pytest.mark.parametrize(
    ("body", "advice", "cure"),
    [
        ("viewer.push(block())", "out of `viewer.recent`", "viewer.recent.clear()"),
        ("keeper.last = block()", "by setting `last` to None", "keeper.last = None"),
        ("image = block(); keeper.last = image", "with `del image`", "del image; keeper.last = None"),
    ],
)
def test_what_the_next_pass_needs_is_not_deleted(capture, body, advice, cure):
    said = capture(body).stderr
    (remedy,) = [line for line in said.splitlines() if "it is enough to" in line]
    assert "Step-up on cuda:0" in said
    assert advice in remedy
    assert not any(wrong in said for wrong in ("del last", ", keeper", "del keeper", "recent = None"))
    assert capture(body, cure).returncode == 0
