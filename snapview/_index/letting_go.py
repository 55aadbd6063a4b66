"""What a loop's own code must do for some holders to let go of their blocks."""

from collections.abc import Iterable
from dataclasses import dataclass

from snapview._index.candidates import find_candidates
from snapview._index.holders import Hold
from snapview._index.places import Location
from snapview._index.sources import Sources
from snapview._index.stores import find_rebinding
from snapview._model.facts import Holder, Variable

_VARIABLES = ("local", "global", "class attribute")


@dataclass(frozen=True)
class LettingGo:
    """Names as the loop would spell them, such as `viewer.latest`."""

    deleted: tuple[str, ...] = ()  # variables that `del` reaches
    unset: tuple[str, ...] = ()  # another module's globals, and class attributes
    inner: tuple[str, ...] = ()  # attributes and keys, whose owner the loop may know by any name
    emptied: tuple[str, ...] = ()  # containers and other objects, which later passes need

    @property
    def names(self) -> tuple[str, ...]:
        """Bare, as `fit --release` takes them."""
        bare = (name.rpartition(".")[2] for name in (*self.unset, *self.emptied))
        return tuple(dict.fromkeys((*self.deleted, *self.inner, *bare)))


def find_letting_go(sources: Sources, holds: Iterable[Hold], header: Location | None) -> LettingGo:
    """`header` is where the loop starts."""
    variables: list[Holder | Variable] = []
    inner, emptied = [], []
    for hold in holds:
        holder, stores = hold.holder, find_rebinding(sources, hold)
        is_root = stores.name == holder.name
        if stores.accumulate and any(step.kind == "item" for step in holder.steps):
            emptied.append(_spelt(holder, header) if is_root else stores.name)
        elif not is_root:
            inner.append(stores.name)
        elif holder.root in _VARIABLES:
            variables.append(holder)
        for other in holder.also_at or [Variable("local", name) for name in holder.also]:
            if _is_bound_once(sources, other):
                emptied.append(_spelt(other, header))
            else:
                variables.append(other)
    spelt = [_spelt(each, header) for each in variables]
    deleted, unset = ([name for name in spelt if ("." in name) == dotted] for dotted in (False, True))
    return LettingGo(*(tuple(dict.fromkeys(names)) for names in (deleted, unset, inner, emptied)))


def _is_bound_once(sources: Sources, variable: Variable) -> bool:
    """Then the next pass would miss it."""
    found = find_candidates(sources, Holder(variable.root, variable.name, variable.scope, variable.file), ())
    bindings = [each for _, each in found if not each.accumulates]
    return bool(bindings) and not any(each.in_loop or each.scope != each.home for each in bindings)


def _spelt(variable: Holder | Variable, header: Location | None) -> str:
    is_elsewhere = variable.scope != "__main__" and header is not None and variable.file != header.file
    if variable.root == "class attribute" or (variable.root == "global" and is_elsewhere):
        return f"{variable.scope}.{variable.name}"
    return variable.name
