"""Runs a module for the command line. runtime/xla/Worker.h is the other end.

Requests and answers are lines of JSON. The first request has the module. Each later one has, for
each argument and result, the file and the offset of each device's local shard.
"""

import functools
import json
import math
import os
import signal
import sys
from typing import Any

import numpy as np

from . import version


@functools.cache
def _mapped(path: str) -> Any:
    return np.memmap(path, np.uint8, "r+")


def _view(place: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    return np.ndarray(shape, dtype, _mapped(place[0]), place[1])


class _Runner:
    def __init__(self, text: str) -> None:
        import jax

        from .module import Module

        jax.config.update("jax_enable_x64", True)
        module = self._module = Module(text)
        if module.platform == "cpu":
            jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", math.prod(module.axes.values()))
        self._mesh = module.default_mesh()
        self._types = [
            jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=jax.NamedSharding(self._mesh, x.spec))
            for x in module.arguments
        ]
        dtypes = [port.dtype for port in module.results]
        shardings = [jax.NamedSharding(self._mesh, port.spec) for port in module.results]
        function = jax.jit(lambda *x: module.call(self._mesh, x, dtypes), out_shardings=shardings)
        self._compiled = function.lower(*self._types).compile()

    def peak_bytes(self) -> int:
        memory: Any = self._compiled.memory_analysis()
        return int(
            memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
        )

    def run(self, request: Any) -> None:
        import jax

        devices, arguments = list(self._mesh.devices.flat), []
        for kind, places in zip(self._types, request["arguments"], strict=True):
            shape = kind.sharding.shard_shape(kind.shape)
            # Copies, since a result may take the place of an argument.
            shards = jax.device_put([_view(x, shape, kind.dtype).copy() for x in places], devices)
            arguments.append(
                jax.make_array_from_single_device_arrays(kind.shape, kind.sharding, shards)
            )
        for result, places in zip(self._compiled(*arguments), request["results"], strict=True):
            for shard in result.addressable_shards:
                place = places[devices.index(shard.device)]
                _view(place, shard.data.shape, result.dtype)[...] = shard.data


def serve() -> None:
    # The program that started this one handles those, and ends it by closing its input.
    for each in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(each, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    refusal, runner = version.refusal(), None
    print(json.dumps({"refusal": refusal} if refusal else {}), file=answers)
    for line in sys.stdin:
        try:
            if runner:
                runner.run(json.loads(line))
            runner = runner or _Runner(json.loads(line)["module"])
            answer: dict[str, Any] = {"peak_bytes": runner.peak_bytes()}
        except Exception as error:
            answer = {"failure": str(error)}
        print(json.dumps(answer), file=answers)
