"""Makes a function of Flax's NNX modules pure, and applies what it changed, as `nnx.jit` does."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import jax

from meshwright._arrays import is_instance


def _is_node(value: Any) -> bool:
    return is_instance(value, "flax.nnx", "Pytree") or is_instance(value, "flax.nnx", "Variable")


class Modules:
    """The modules among one call's arguments. Without any, it passes all through."""

    def __init__(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> None:
        self._function, self._nnx = function, sys.modules.get("flax.nnx")
        self.arguments: tuple[Any, ...] = (arguments, keywords)
        """What `call` takes. It ends with the modules' state, if there are any."""
        self.graph: Any = None
        """All else that the modules hold."""
        if self._nnx is None:
            return
        owner = function.__self__ if inspect.ismethod(function) else function
        self._owner = owner if _is_node(owner) else None
        leaves, structure = jax.tree.flatten((arguments, keywords), is_leaf=_is_node)
        places = tuple(place for place, leaf in enumerate(leaves) if _is_node(leaf))
        self._nodes = (self._owner, *(leaves[place] for place in places))
        if places or self._owner is not None:
            definition, state = self._nnx.split(self._nodes)
            self.graph = (definition, structure, places)
            self.arguments = (tuple(None if _is_node(x) else x for x in leaves), {}, state)

    def call(self, arguments: Any, keywords: Any, state: Any = None) -> Any:
        if self._nnx is None or self.graph is None:
            return self._function(*arguments, **keywords)
        definition, structure, places = self.graph
        before = jax.tree.leaves(state)
        nodes, leaves = self._nnx.merge(definition, state, copy=True), list(arguments)
        for place, node in zip(places, nodes[1:], strict=True):
            leaves[place] = node
        function: Any = self._function
        if self._owner is not None:
            function = getattr(nodes[0], getattr(function, "__name__", "__call__"))
        arguments, keywords = jax.tree.unflatten(structure, leaves)
        result = function(*arguments, **keywords)

        unchanged = set(map(id, before))
        changed = [
            (path, variable)
            for path, variable in self._nnx.to_flat_state(self._nnx.state(nodes))
            if not unchanged.issuperset(map(id, jax.tree.leaves(variable)))
        ]
        return result, self._nnx.from_flat_state(changed)

    def finish(self, returned: Any) -> Any:
        """The function's own result, from what `call` gave."""
        if self._nnx is None or self.graph is None:
            return returned
        result, changed = returned
        self._nnx.update(self._nodes, changed)
        return result
