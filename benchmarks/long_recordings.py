"""Peak memory for the fullest recordings that capture's default bounds allow. None may need over 1.5 GB.

    python benchmarks/long_recordings.py [SHAPE ...] [--share 0.1] [--keep FOLDER]

Each is a made-up run with a late leak, written until the recorder's own bound refuses a chunk. It needs no
torch. `--share` stops at that part of the bound, for a quick look. The whole takes about ten minutes.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from reading import SNAPVIEW, measure

from snapview_capture.format import wire
from snapview_capture.options import Options
from snapview_capture.output.bound import SizeBound, count_rows, estimate_memory

LIMIT_MB = 1500
DEVICE, BASE, SEGMENT, BLOCK = "cuda:0", 0x7F00_0000_0000, 2**36, 2**21
FRAMES = [["train.py", line, "<module>"] for line in (10, 11, 12, 13)] + [["model.py", 5, "forward"]]
LOOP, WORK, OPTIMIZER, LEAK = range(1, 5)
FINISH = "import sys; from snapview._launch import job; job._finish(sys.argv[1:], '')"


class Shape(NamedTuple):
    """One iteration."""

    blocks: int
    trains: bool = False  # it has a call, an optimizer's step, their spans and PyTorch's annotations
    loops: bool = False  # an inner loop makes its blocks, and not a model


SHAPES = {
    "totals": Shape(0),  # as under --watch, or where the device is idle
    "ticks": Shape(2),
    "training": Shape(4, trains=True),
    "events": Shape(1000, trains=True),
    "nested": Shape(1000, loops=True),
}


def columns(types, **values):
    length = max(map(np.size, values.values()))
    return {
        name: np.broadcast_to(np.array(values.get(name, 0), "<" + code), length).tobytes()
        for name, code in types.items()
    }


class Run:
    def __init__(self, shape):
        self.shape, self.passes_per_chunk = shape, min(2000, 4000 // max(1, shape.blocks))
        self.events = self.ticks = self.passes = self.leaked = 0
        self.time_us = 1_700_000_000_000_000
        self.draw = np.random.default_rng(0)

    def chunk(self, *, leaks):
        """Each pass makes its blocks and frees them. A chunk that `leaks` keeps one more at its end."""
        blocks, passes = self.shape.blocks, self.passes_per_chunk
        places = np.append(np.arange(blocks), np.repeat(np.arange(blocks)[::-1], 2))
        actions = np.append(np.zeros(blocks), np.tile([1, 2], blocks))
        kept = [blocks + self.leaked] * leaks
        places, actions = (
            np.append(np.tile(places, passes), kept),
            np.append(np.tile(actions, passes), [0] * leaks),
        )
        stacks = np.append(np.full(len(places) - leaks, WORK), [LEAK] * leaks)
        times = self.time_us + np.cumsum(self.draw.integers(1, 4, len(places)))
        records = [record for number in range(passes) for record in self._pass(number, times)]
        if len(places):
            table = {"action": actions, "address": BASE + BLOCK * places, "stack": stacks, "time_us": times}
            events = columns(wire.EVENT_COLUMNS, **table, size=BLOCK)
            records.append({"record": "events", "device": DEVICE, "first": self.events, **events})
        self.events, self.leaked = self.events + len(places), self.leaked + leaks
        self.time_us += 3 * len(places) + 100 * passes
        return [*records, self._state()]

    def _pass(self, number, times):
        length = 3 * self.shape.blocks
        start, middle, end = (
            {DEVICE: self.events + number * length + part} for part in (0, length // 3, length)
        )
        now = (
            int(times[number * length])
            if length
            else self.time_us + 100 * number + int(self.draw.integers(50))
        )
        yield self._tick("pass", LOOP, start, now) | ({"iteration": self.passes} if self.passes else {})
        self.passes += 1
        if not length:
            yield {"record": "host_sample", "tick": self.ticks, "rss": 2**30, "limit": 2**36}
        if self.shape.trains:
            yield self._tick("call", WORK, start, now)
            yield {"record": "span", "kind": "forward", "at": start, "until": middle, "stack": WORK}
            yield {"record": "span", "kind": "backward", "at": middle, "until": end, "stack": WORK}
            yield {"record": "span", "kind": "optimizer", "at": end, "until": end, "stack": OPTIMIZER}
            yield self._tick("optimizer", OPTIMIZER, end, now)
            entries = [
                {"name": f"Optimizer.{name}#SGD.{name}", "stage": stage, "device": 0, "time_us": now}
                for name in ("step", "zero_grad")
                for stage in ("START", "END")
            ]
            yield {"record": "annotations", "entries": entries}

    def _tick(self, kind, stack, at, time_us):
        self.ticks += 1
        totals = {
            "allocated": BLOCK * self.leaked,
            "reserved": SEGMENT,
            "free": 2**34,
            "total": SEGMENT + 2**34,
        }
        fields = {"kind": kind, "stack": stack, "at": at, "time_us": time_us, "grad": True, "autocast": False}
        return {"record": "tick", "number": self.ticks, **fields, "devices": {DEVICE: totals}}

    def _state(self):
        addresses = BASE + BLOCK * (self.shape.blocks + np.arange(self.leaked))
        blocks = (
            columns(wire.BLOCK_COLUMNS, address=addresses, size=BLOCK, requested=BLOCK, stack=LEAK)
            if self.leaked
            else dict.fromkeys(wire.BLOCK_COLUMNS, b"")
        )
        segments = columns(wire.SEGMENT_COLUMNS, address=BASE, size=SEGMENT)
        return {
            "record": "state",
            "device": DEVICE,
            "after": self.events,
            "segments": segments,
            "blocks": blocks,
        }


def write(path, shape, share):
    run, bound = Run(shape), SizeBound(Options(str(path), job=""))
    stacks = {"record": "stacks", "frames": FRAMES, "stacks": [[0], [1] if shape.loops else [4, 1], [2], [3]]}
    with path.open("wb") as file:
        file.write(wire.FILE_HEADER + wire.encode_chunk([stacks, {"record": "job"}]))
        for number in itertools.count():
            records = run.chunk(leaks=number >= 10)
            chunk, load = wire.encode_chunk(records), (count_rows(records), estimate_memory(records))
            if not all(bound.admit(chunk, *load) for _ in range(round(1 / share))):
                break
            file.write(chunk)
        file.write(wire.encode_chunk([{"record": "ending", "how": "exit", "status": 0}]))
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--keep", type=Path)
    arguments, highest = parser.parse_args(), 0
    print("| shape | step | file | ticks | events | CPU | memory |\n|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.shapes or SHAPES:
        with tempfile.TemporaryDirectory() as temporary:
            stream, pickle = (
                (arguments.keep or Path(temporary)) / f"{name}.{end}" for end in ("snapview", "pickle")
            )
            steps = [
                ("`report` of the stream", stream, [SNAPVIEW, "report", "--json"]),
                ("capture's conversion and summary", pickle, [sys.executable, "-c", FINISH]),
                ("`report` of the pickle", pickle, [SNAPVIEW, "report", "--json"]),
            ]
            runs = {path: write(path, SHAPES[name], arguments.share) for path in (stream, pickle)}
            for step, path, command in steps:
                size, cost, run = path.stat().st_size, measure([*command, path], cpu=True), runs[path]
                if (
                    "ignored what" in cost.output
                    or "stays in" in cost.output
                    or "no diagnosis" in cost.output
                    or ("report" in command and not json.loads(cost.output)["iterations"])
                ):
                    sys.exit(f"{name}, {step}: {cost.output[:2000]}")
                megabytes = cost.mib * 2**20 / 1e6
                highest = max(highest, megabytes)
                figures = f"{size / 2**20:,.0f} MiB | {run.ticks:,} | {run.events:,} | {cost.seconds:.0f} s"
                print(f"| {name} | {step} | {figures} | {megabytes:,.0f} MB |", flush=True)
    sys.exit(f"over the limit of {LIMIT_MB:,} MB" if highest > LIMIT_MB else None)


if __name__ == "__main__":
    main()
