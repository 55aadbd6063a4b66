"""What to do to make each change, in the terms of the job's framework."""

import re
from collections.abc import Sequence

from snapview._allocator.changes import (
    BatchSize,
    Checkpoint,
    ChunkedLoss,
    EarlyZeroGrad,
    FusedAttention,
    JobChange,
    MixedPrecision,
    NoGrad,
    Optimizer,
    Release,
    Setting,
)
from snapview._allocator.changes.kernels import LOSS_CHUNKS
from snapview._allocator.workload import Workload
from snapview._diagnosis.wording.fit import RECORD_SMALLER
from snapview._diagnosis.wording.step_ups import quoted, releasing_statement
from snapview._index.letting_go import LettingGo
from snapview._text import format_size

ONLY_A_FLOOR = (
    "The job died before one whole step, so these count only what it had allocated by then, and may not be "
    f"enough. {RECORD_SMALLER}"
)
GROWS = "These don't stop the growth. Fix that first."

# The first that the stacks show is the one whose options the user sets.
_FRAMEWORKS = {
    "Trainer": re.compile(r"transformers[/\\]trainer\.py$"),
    "Lightning": re.compile(r"lightning[/\\](pytorch[/\\])?trainer[/\\]trainer\.py$"),
    "Accelerate": re.compile(r"accelerate[/\\]accelerator\.py$"),
    "Transformers": re.compile(r"transformers[/\\]models[/\\]"),
}
_OPTIONS: dict[tuple[str, str], str] = {
    (
        "batch",
        "Trainer",
    ): "divide per_device_train_batch_size by {cut}, and multiply gradient_accumulation_steps by it",
    (
        "batch",
        "Lightning",
    ): "divide the DataLoader's batch_size by {cut}, and multiply accumulate_grad_batches by it",
    ("batch", "Accelerate"): "divide the DataLoader's batch_size by {cut}, and multiply Accelerator's "
    "gradient_accumulation_steps by it",
    ("batch", ""): "add up the gradients of {cut} batches for each step",
    ("evaluation", "Trainer"): "divide per_device_eval_batch_size by {cut}",
    ("checkpoint", "Trainer"): "gradient_checkpointing=True in TrainingArguments",
    ("checkpoint", "Transformers"): "model.gradient_checkpointing_enable()",
    ("checkpoint", ""): "call it through torch.utils.checkpoint.checkpoint(..., use_reentrant=False)",
    ("attention", "Transformers"): 'attn_implementation="sdpa", and no output_attentions',
    ("attention", ""): "F.scaled_dot_product_attention, or need_weights=False for nn.MultiheadAttention",
    ("loss", "Trainer"): "use_liger_kernel=True in TrainingArguments, for the models that it knows",
    ("loss", ""): "the last layer and the loss of each piece under torch.utils.checkpoint",
    ("precision", "Trainer"): "bf16=True in TrainingArguments",
    ("precision", "Lightning"): 'Trainer(precision="bf16-mixed")',
    ("precision", "Accelerate"): 'Accelerator(mixed_precision="bf16")',
    ("precision", ""): 'run the forward pass under torch.autocast("cuda", torch.bfloat16)',
    ("fused", "Trainer"): 'optim="adamw_torch_fused" in TrainingArguments',
    ("fused", ""): "give it fused=True, or foreach=False if it has no such option",
    (
        "sgd",
        "Trainer",
    ): 'optim="sgd" in TrainingArguments. It trains differently; "adafactor" saves nearly as much',
    ("sgd", ""): "SGD with no momentum. It trains differently; Adafactor saves nearly as much",
}
_FRACTIONS = {2: "half", 4: "a quarter", 8: "an eighth"}


def instruction(change: JobChange, workload: Workload) -> str:
    what, how = _label(change), _how(change, workload)
    return f"{what[0].upper()}{what[1:]}{': ' * bool(how)}{how}"


def for_fragmentation(cure: Setting | None) -> str:
    if cure is None:
        return "No setting was found to help. Make the tensors that stay before, or without, those that go."
    return (
        f"Set PYTORCH_CUDA_ALLOC_CONF={cure.rules.conf}. It may also help to call torch.cuda.empty_cache() "
        "after freeing a large tensor, before long-lived ones are made."
    )


def plan(changes: Sequence[JobChange], capacity: int, *, whole: bool) -> str:
    """`whole` is whether a whole iteration was replayed."""
    size = format_size(capacity)
    if not changes:
        return f"No combination of these is sure to fit {size}."
    labels = [_label(change) for change in changes]
    listed = f"{', '.join(labels[:-1])}, and {labels[-1]}" if labels[1:] else labels[0]
    if whole:
        return f"To fit {size}, it is enough to {listed}."
    return (
        f"To get past this allocation, it is enough to {listed}. The file doesn't show what comes after it."
    )


def _label(change: JobChange) -> str:
    match change:
        case BatchSize(recorded, wanted):
            sizes = "" if change.is_ratio else f", from {recorded} to {wanted}"
            return f"cut the batch to {_FRACTIONS.get(round(recorded / wanted), 'a part')}{sizes}"
        case Checkpoint(layers):
            return f"checkpoint each {' and '.join(layers)}"
        case Setting(rules):
            return f"set PYTORCH_CUDA_ALLOC_CONF={rules.conf}"
        case Release():
            return _releasing(change)
        case Optimizer(kind):
            return "use a fused optimizer" if kind == "fused" else "use an optimizer with no state"
    return {
        ChunkedLoss: f"compute the logits, and any loss, in {LOSS_CHUNKS} pieces",
        EarlyZeroGrad: "call zero_grad() right after the optimizer's step",
        FusedAttention: "use fused attention",
        MixedPrecision: "use mixed precision",
        NoGrad: "run the passes that don't train under torch.no_grad()",
    }[type(change)]


def _releasing(change: Release) -> str:
    how = change.how or LettingGo(change.names)
    statement = releasing_statement(how)
    if change.when == "start":
        return (
            f'load the file with map_location="cpu"{f", or {statement} once it is used" * bool(change.names)}'
        )
    if change.when == "backward":
        return f"{statement} before backward(), if nothing uses it afterwards"
    steps = [f"with {statement}"] if statement else []
    steps += [f"by setting {quoted(how.inner)} to None"] if how.inner else []
    steps += [f"by taking its tensors out of {quoted(how.emptied)}"] if how.emptied else []
    return f"end each pass {' and '.join(steps)}" if steps else "delete each pass's results as it ends"


def _how(change: JobChange, workload: Workload) -> str:
    topics = {
        BatchSize: "batch" if workload.trains else "evaluation",
        Checkpoint: "checkpoint",
        ChunkedLoss: "loss" if workload.trains else "",
        FusedAttention: "attention",
        MixedPrecision: "precision",
    }
    topic = change.kind if isinstance(change, Optimizer) else topics.get(type(change), "")
    files = {frame.file for frame in workload.history.index.stacks.frames}
    frameworks = [name for name, file in _FRAMEWORKS.items() if any(map(file.search, files))]
    option = next((_OPTIONS[topic, name] for name in (*frameworks, "") if (topic, name) in _OPTIONS), "")
    return (
        option.format(cut=round(change.recorded / change.wanted)) if isinstance(change, BatchSize) else option
    )
