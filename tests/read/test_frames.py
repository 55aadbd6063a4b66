import numpy as np

from snapview._read.frames import StackReader

A, B, C = ({"filename": "train.py", "line": line, "name": "main"} for line in (1, 2, 3))


def lines_of(stacks):
    return [[frame.line for frame in stacks[stack]] for stack in range(len(stacks))]


def test_stacks_are_equal_by_their_frames_whether_those_are_known_new_or_copies(either_path):
    reader, lists = StackReader(), [[A, B], [B, A], [A, B], (B, A), [A, dict(B)], [A, B, C], []]
    assert list(map(reader.read, lists)) == [1, 2, 1, 2, 1, 3, 0]
    assert lines_of(reader.interner.finish()) == [[], [1, 2], [2, 1], [1, 2, 3]]


def test_stacks_keep_their_numbers_when_frames_are_left_out():
    reader, lists = StackReader(), [[A, B], [B], [C, B, A]]
    for frames in lists:
        reader.read(frames)
    stacks = reader.interner.finish().with_only(np.array([True, False, True]))
    assert lines_of(stacks) == [[], [1], [], [3, 1]]
