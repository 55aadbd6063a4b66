"""Turns a finished walk into the `holders` and `blocks` of a look record."""

import functools
from collections.abc import Callable

from snapview_capture.format.wire import Record
from snapview_capture.probes.holders.paths import ReferencePath, Root
from snapview_capture.probes.holders.roles import roles_of
from snapview_capture.probes.holders.tensors import GRAD, GRAD_FN, LEAF
from snapview_capture.probes.holders.walk import Claim, Walk

_LEAST_HOST_BYTES = 16 * 1024  # less is counted with the path's parent
_MOST_ALSO = 4
_LEAST_HIDDEN = 512  # a block is rounded up by less than this, or by less than its own size


def tabulate(walk: Walk, devices: dict[int, str]) -> tuple[list[Record], list[Record]]:
    roles = roles_of(walk)
    variables = {root for roots in walk.variables.values() for root in roots}
    indices: dict[tuple[ReferencePath, tuple[Root, ...]], int] = {}
    is_saved = functools.cache(_is_saved)
    blocks: list[Record] = []
    for address, claim in walk.claims.items():
        role, name = roles.get(address) or (_role_by_path(claim, is_saved), "")
        also: tuple[Root, ...] = ()
        if claim.others and address not in roles:
            others = {root.name: root for root in sorted(claim.others & variables)}
            also = tuple(others[name] for name in sorted(others.keys() - {claim.path.root.name})[:_MOST_ALSO])
        size = walk.blocks[address]
        hidden = size - claim.view_bytes
        holder = indices.setdefault((claim.path, also), len(indices))
        blocks.append(block := {"device": devices[address], "address": address, "holder": holder})
        # Most blocks of a large heap have none of these, and a field that is left out costs no time.
        if role:
            block.update(role=role, name=name)
        if hidden >= max(_LEAST_HIDDEN, size / 2):
            block["view_bytes"] = claim.view_bytes
        if claim.tensor is not None:
            block.update(walk.tensors.describe(claim.tensor))
    holders = [
        {**path.record(), "also": [root.name for root in also], "also_at": [root._asdict() for root in also]}
        for path, also in indices
    ]
    firsts = {path: holders[index] for (path, _), index in reversed(indices.items())}
    for path in _heavy_paths(walk):
        if path not in firsts:
            holders.append(firsts.setdefault(path, path.record()))
        firsts[path].update(host_bytes=round(path.host_bytes), graph_nodes=path.graph_nodes)
    return holders, blocks


def _heavy_paths(walk: Walk) -> list[ReferencePath]:
    heavy = []
    for path in reversed(walk.paths.all):
        if path.host_bytes >= _LEAST_HOST_BYTES or path.graph_nodes:
            heavy.append(path)
        elif path.parent:
            path.parent.host_bytes += path.host_bytes
    return heavy[::-1]


def _role_by_path(claim: Claim, is_saved: Callable[[ReferencePath], bool]) -> str:
    if type(claim.tensor).__name__ == "Parameter":
        return "parameter"
    if claim.path.step == GRAD:
        return "gradient"
    return "saved" if claim.saved or is_saved(claim.path) else ""


def _is_saved(path: ReferencePath) -> bool:
    return path.step != LEAF and any(each.step == GRAD_FN for each in path.lineage())
