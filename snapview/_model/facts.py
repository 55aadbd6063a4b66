"""What `snapview capture` knows beyond the allocator's history.

Each class that `Facts` lists is also a record of the recording format, field for field. A field
named `stack` is a stack's number; one named `at` or `until` maps device names to moments.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from snapview._model.rows import Rows

Position = Mapping[str, int]


@dataclass(frozen=True)
class Job:
    command: tuple[str, ...] = ()
    rank: int | None = None
    pid: int | None = None
    python: str = ""
    torch: str = ""
    started_us: int = 0
    loop: str | None = None  # `--loop FILE:LINE`


@dataclass(frozen=True)
class Ending:
    how: Literal["exit", "exception", "oom", "signal", "detached"]  # the last: `attach` let go, and it ran on
    status: int | None = None
    detail: str = ""  # the exception's type or the signal's name
    stack: int = 0


@dataclass(frozen=True)
class Source:
    file: str
    text: str


@dataclass(frozen=True)
class DeviceSample:
    allocated: int
    reserved: int
    free: int | None = None  # the device's own figures, as nvidia-smi has them
    total: int | None = None
    limit: int | None = None  # what `set_per_process_memory_fraction` allows PyTorch
    peak: int | None = None  # the most allocated so far, where no events show it


@dataclass(frozen=True)
class Gauge:
    """The device's own figures when CUDA starts, at an OOM or at exit."""

    device: str
    at: Position
    free: int
    total: int
    limit: int | None = None


@dataclass(frozen=True)
class Tick:
    """A sign of progress. Ticks of one kind and stack are the same point of successive passes.

    `step` is the user's own `step()`, which ends a pass. `pass` is the top of one of the user's loops,
    and its stack ends at the loop's line. `batch` is a DataLoader being asked for one, `optimizer` the
    end of a step, and `call` an outermost module being called.
    """

    number: int
    kind: Literal["step", "pass", "batch", "optimizer", "call"]
    at: Position
    time_us: int = 0
    stack: int = 0
    first: bool = False  # a `pass` or `batch` that begins a new run of its loop, such as an epoch
    devices: Mapping[str, DeviceSample] = field(default_factory=dict)
    grad: bool | None = None  # whether autograd was recording
    autocast: bool | None = None  # whether it was within a region of CUDA's autocast
    iteration: int | None = None  # where it completes one by the recorder's own count, that count


@dataclass(frozen=True)
class RunEnd:
    """How a run of a loop ended: at its own test, by `break` or `return`, or by an exception."""

    tick: int  # the run's last `pass`
    at: Position
    how: Literal["exhausted", "left", "raised"]


@dataclass(frozen=True)
class Span:
    """A phase of a pass, or the user's `mark(name)`, which has no length."""

    kind: Literal["forward", "backward", "optimizer", "mark"]
    at: Position
    until: Position
    name: str = ""
    stack: int = 0


@dataclass(frozen=True)
class Step:
    """One reference on the way from a root to a block."""

    text: str  # as shown: ".outputs", "list[*]", "Tensor.grad_fn", "saved for backward"
    kind: Literal[
        "attribute",
        "item",
        "closure",
        "hook",
        "cache",
        "traceback",
        "generator",
        "graph",
        "ctx",
        "view",
        "other",
    ] = "other"
    name: str = ""  # the identifier or constant key that the source spells, if any
    length: int | None = None  # an item's container's length, summed over those folded into this step
    bound: int | None = None  # the `maxlen` or `maxsize` of such containers, summed likewise
    owner: str = ""  # for an attribute, the class that has it, with its module
    role: Literal["saved", "grad", "queue", "optimizer", "sparse", ""] = ""  # where the kind does not tell


Root = Literal["local", "global", "class attribute", "default argument", "cycle", "native"]


@dataclass(frozen=True)
class Variable:
    """As the first fields of a `Holder`."""

    root: Root
    name: str
    scope: str = ""
    file: str = ""


@dataclass(frozen=True)
class Holder:
    """A path of references. Paths that differ only by an index or a key are one path.

    A `cycle` has no root: nothing reaches it, `name` is a member's type, and `steps` go round the cycle
    and on to the blocks. A `native` holder is a tensor that only C++ refers to.
    """

    root: Root
    name: str  # the variable
    scope: str = ""  # its function, module or class
    file: str = ""
    line: int = 0  # for a local, where its function was at the time
    steps: tuple[Step, ...] = ()
    also: tuple[str, ...] = ()  # other variables of the user's that reach the same blocks
    host_bytes: int = 0  # host memory at the end of this path: tensors, arrays, objects, graph nodes
    graph_nodes: int = 0
    cycle: int = 0  # how many of the first steps go round the cycle
    calls: int = 0  # for a local, how many calls of its function were running, in threads or by recursion
    member: Literal["function", "class", "tensor", "object", ""] = ""  # what a rootless path starts at
    carries: bool | None = None  # for a graph: whether a later pass was seen to build onto it
    also_at: tuple[Variable, ...] = ()  # where each of `also` is; early recordings don't say


@dataclass(frozen=True)
class HeldBlock:
    device: str
    address: int
    holder: int  # an index into the look's holders
    role: Literal["parameter", "gradient", "optimizer state", "buffer", "saved", ""] = ""
    name: str = ""  # "encoder.0.weight"
    shape: tuple[int, ...] | None = None
    dtype: str = ""
    view_bytes: int | None = None  # where only a smaller view is held, that view's size


@dataclass(frozen=True)
class Look:
    """Who held the live blocks at one moment."""

    at: Position
    reason: Literal["tick", "oom", "exit"]
    holders: tuple[Holder, ...]
    blocks: Rows[HeldBlock]
    tick: int | None = None
    complete: bool = True  # False where time ran out before the user's own variables were all followed
    wide: bool = False  # it searched the whole heap for host memory, and not the user's variables alone


@dataclass(frozen=True)
class Storing:
    """A line that ran while a watched container `grew`, or a slot was `bound` to a larger tensor or graph."""

    holder: Holder  # its steps end at the slot, or with the step into the container
    how: Literal["grew", "bound"]
    file: str
    line: int


@dataclass(frozen=True)
class Module:
    path: str  # as `named_modules()` gives it; empty for the outermost
    type: str  # its class


@dataclass(frozen=True)
class Stretch:
    """What ran from one moment until the next stretch began."""

    at: Position
    module: int = -1  # an index into the sample's modules, or -1 for none
    operator: str = ""


@dataclass(frozen=True)
class SeenTensor:
    at: Position
    device: str
    address: int  # of its storage
    shape: tuple[int, ...]
    dtype: str
    role: Literal["parameter", "buffer", "saved", ""] = ""
    module: int = -1  # the owner of a parameter or buffer


@dataclass(frozen=True)
class Drop:
    """A storage was in a variable `at` one moment, and in none by another. A graph may still have it."""

    device: str
    address: int
    at: Position
    until: Position | None = None  # None where the outermost call returned it


@dataclass(frozen=True)
class Sample:
    """One outermost module call, or one backward pass, that was followed in detail."""

    kind: Literal["forward", "backward"]
    at: Position
    until: Position
    stack: int = 0  # its caller's, like a span's
    modules: tuple[Module, ...] = ()  # each after its parent
    stretches: tuple[Stretch, ...] = ()
    tensors: tuple[SeenTensor, ...] = ()
    grad: bool = True  # autograd was on
    training: bool = True  # the module was not in `eval()` mode
    autocast: str = ""  # its dtype, where it was on
    input_shape: tuple[int, ...] | None = None  # of the call's first tensor
    drops: tuple[Drop, ...] = ()  # where autograd was on


@dataclass(frozen=True)
class Failure:
    """What was running when an allocation failed."""

    at: Position
    modules: tuple[Module, ...] = ()  # from the outermost one that was being called to the innermost
    operator: str = ""  # in a backward pass, the graph's node
    tensors: tuple[SeenTensor, ...] = ()  # that the innermost calls were working on, the nearest first
    grad: bool = True


@dataclass(frozen=True)
class Collection:
    """A run of Python's cyclic collector that freed device memory."""

    at: Position
    until: Position


@dataclass(frozen=True)
class HostSample:
    tick: int
    rss: int
    workers_pss: int | None = None
    limit: int | None = None  # the cgroup's, or else the machine's


@dataclass(frozen=True)
class HostSite:
    """An array's or an object's stack is one frame, with no function's name."""

    stack: int
    kind: Literal["tensor", "array", "object"]
    bytes: int
    count: int


@dataclass(frozen=True)
class HostCensus:
    """The host memory that was allocated since a tracing window opened and is still alive."""

    tick: int
    window: int
    sites: tuple[HostSite, ...]


@dataclass(frozen=True)
class Notice:
    """Something that the recorder could not do."""

    text: str
    stopped: bool = False  # the recording ends here, and the job went on


@dataclass(frozen=True)
class Facts:
    """Empty for a file that snapview did not record. A `job` with no `ending` was killed, or still runs."""

    job: Job | None = None
    ending: Ending | None = None
    sources: tuple[Source, ...] = ()
    gauges: Rows[Gauge] = field(default_factory=partial(Rows, Gauge))
    ticks: Rows[Tick] = field(default_factory=partial(Rows, Tick))
    run_ends: Rows[RunEnd] = field(default_factory=partial(Rows, RunEnd))
    spans: Rows[Span] = field(default_factory=partial(Rows, Span))
    looks: tuple[Look, ...] = ()
    storings: tuple[Storing, ...] = ()
    samples: tuple[Sample, ...] = ()
    failures: tuple[Failure, ...] = ()
    collections: Rows[Collection] = field(default_factory=partial(Rows, Collection))
    host_samples: Rows[HostSample] = field(default_factory=partial(Rows, HostSample))
    host_censuses: tuple[HostCensus, ...] = ()
    notices: tuple[Notice, ...] = ()
