"""Disjoint sets that many threads may join at once. Start from `parents = np.arange(n)`.

A set's root is always its smallest member, so the outcome does not depend on the order of joins.
"""

from typing import Any

from numba import types

from nearkin.arrays import Ints
from nearkin.kernels.jit import inline, kernel
from nearkin.kernels.lanes import instruction


@inline
def find(parents: Ints, member: int) -> int:
    """Returns the root of a member's set, and halves the path to it on the way."""
    while parents[member] != member:
        parent = parents[member]
        grandparent = parents[parent]
        if grandparent != parent:
            parents[member] = grandparent  # safe in a race: any ancestor will do
        member = grandparent
    return member


@inline
def join(parents: Ints, a: int, b: int) -> bool:
    """Merges the sets of `a` and `b`, and tells whether they were apart."""
    while True:
        a, b = find(parents, a), find(parents, b)
        if a == b or _adopt(parents, max(a, b), min(a, b)):
            return a != b


@kernel
def flatten(parents: Ints) -> None:
    """Points every member straight at its root."""
    for member in range(len(parents)):
        parents[member] = parents[parents[member]]


@instruction(lambda parents, *_: types.boolean(parents, types.int64, types.int64))
def _adopt(builder: Any, parents: Any, root: Any, parent: Any) -> Any:
    """Atomically gives `root` a parent, unless another thread has just done so."""
    slot = builder.gep(parents.data, [root])
    return builder.extract_value(builder.cmpxchg(slot, root, parent, "seq_cst"), 1)
