"""Parts of the recorder whose cases a real job would take too long to reach."""

import itertools
import os

import pytest

from snapview_capture.format.wire import decode_chunk, encode_chunk
from snapview_capture.options import Options
from snapview_capture.origin import Origin, origin_of
from snapview_capture.output import crash_dump
from snapview_capture.output.bound import LEAST_SIZE, SizeBound
from snapview_capture.output.stream import Stream, whole_chunks

ITERATIONS, PER_CHUNK = 300_000, 500


def stretch(first):
    ticks = [
        {"record": "tick", "number": n, "iteration": n, "time_us": n * n * 2654435761 % 2**48}
        for n in range(first, first + PER_CHUNK)
    ]
    return [{"record": "state", "device": "cuda:0", "after": first}, *ticks]


def test_totals_thin_out_evenly_once_they_alone_would_fill_the_bound(tmp_path):
    path = tmp_path / "week.snapview"
    bound = SizeBound(Options(str(path), job="", max_size=LEAST_SIZE))
    stream = Stream(str(path))
    for records in map(stretch, range(1, ITERATIONS, PER_CHUNK)):
        chunk = encode_chunk(records)
        while not bound.admit(chunk, 0):
            stream = bound.make_room(stream)
        stream.append(chunk)
        assert path.stat().st_size <= LEAST_SIZE + 100
    stream.close()

    with path.open("rb") as file:
        records = [record for chunk in whole_chunks(file) for record in decode_chunk(chunk)]
    kept = [record["iteration"] for record in records if record["record"] == "tick"]
    strides = [later - earlier for earlier, later in itertools.pairwise(kept)]
    assert (kept[0], kept[-1]) == (1, ITERATIONS)
    assert set(strides[:1000] + strides[-1000:]) == {1}
    assert 1 < max(strides) <= 64
    assert list(tmp_path.iterdir()) == [path]


def test_a_descriptor_that_the_job_closes_in_mid_check_is_regained(tmp_path, monkeypatch):
    stream = Stream(str(tmp_path / "snap.snapview"))

    def close_first(number, *place):
        monkeypatch.undo()
        os.close(number)
        return os.lseek(number, *place)

    monkeypatch.setattr(os, "lseek", close_first)
    assert stream.regain()
    assert stream.descriptor.is_ours
    stream.close()


@pytest.mark.parametrize(
    ("tail", "told"),
    [
        (b"\x10\x00\x00\x00half a chunk", None),
        (b'Stack (most recent call first):\n  File "a.py", line 3 in f\n', ("SIGTERM", [("a.py", 3, "f")])),
        (
            b'half a chunkFatal Python error: Bus error\n\n  File "caf\\u0113.py", line 7 in g\n',
            ("SIGBUS", [("cafē.py", 7, "g")]),
        ),
    ],
)
def test_a_crash_dump_is_told_from_a_cut_chunk(tail, told):
    assert crash_dump.parse(tail) == told


@pytest.mark.parametrize(
    ("file", "origin"),
    [
        (r"C:\Python312\Lib\threading.py", Origin.RUNTIME),
        (r"C:\Users\me\miniconda3\envs\vision\lib\threading.py", Origin.RUNTIME),
        (r"C:\work\detector\lib\train.py", Origin.USER),
    ],
)
def test_on_windows_a_folder_named_lib_may_be_the_users(file, origin):
    assert origin_of(file) is origin
