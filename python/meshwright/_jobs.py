"""The commands, as functions."""

import json
import logging
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from meshwright import _core, _native
from meshwright._arrays import Array, from_native, is_instance
from meshwright._call import Call
from meshwright._jit import Jitted
from meshwright._native import Inputs, Model, Option, Options, Result
from meshwright._program import Program
from meshwright._report import Report

Source = Model | Callable[..., Any]
"""A model, or else a JAX function or a PyTorch module or function."""
Examples = Mapping[str, Any] | Sequence[Any] | None
"""A model's inputs by name. A function's arguments, by keyword or in order."""


def _as_arguments(inputs: Examples) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not isinstance(inputs, Mapping | tuple | list):
        raise _core.InputError("a function needs example arguments, as a tuple or a dict")
    return ((), dict(inputs)) if isinstance(inputs, Mapping) else (tuple(inputs), {})


def _bind(function: Callable[..., Any], inputs: Examples, options: Options) -> Call:
    """Arrays that are given by keyword keep that name."""
    arguments, keywords = _as_arguments(inputs)
    in_framework = Jitted(function, **options).for_arguments(arguments, keywords)
    call = in_framework.bind(arguments, keywords)
    keyword_of = {id(value): keyword for keyword, value in keywords.items()}
    names = {
        name: keyword_of.pop(id(array))
        for name, array in call.arguments.items()
        if id(array) in keyword_of
    }
    # `--grad` is that of the command line here.
    call.exported.options.append({"name": names or None, "grad": options.get("grad")})
    call.arguments = {names.get(name, name): array for name, array in call.arguments.items()}
    return call


def _run_job(
    job: Callable[[str, "_core.Keywords", dict[str, _core.Tensor]], Result],
    model: Source,
    inputs: Any,
    options: Options,
) -> Result:
    if not callable(model):
        return _native.run_job(job, model, inputs, options)
    call = _bind(model, inputs, options)
    return call.exported.run_job(job, call.inputs)


def compile(model: Source, inputs: Examples = None, **options: Option) -> Program:
    """`inputs` are examples, which give the shapes and say which optional inputs there are."""
    if not callable(model) and _native.is_for_xla(options):
        _native.require_supported_jax()
        from meshwright._jax.on_xla import XlaProgram

        return cast(Program, XlaProgram(model, cast(Inputs, inputs), options))
    if not callable(model):
        return Program(_run_job(_core.compile, model, inputs, options))
    call = _bind(model, inputs, options)
    return Program(call.exported.run_job(_core.compile, call.inputs), call.weights)


def run(model: Model, inputs: Inputs, **options: Option) -> dict[str, Array]:
    """Compiles, and runs once."""
    return compile(model, inputs, **options)(**inputs)


def check(model: Source, inputs: Examples = None, **options: Option) -> Report:
    """Compares with the unsharded graph in f64. The report is false if they differ."""
    if not callable(model):
        return Report(_run_job(_core.check, model, inputs, options))
    arguments, keywords = _as_arguments(inputs)
    return Jitted(model, **options).check(*arguments, **keywords)


def explain(model: Source, inputs: Examples = None, **options: Option) -> Report:
    """What a model will cost on a mesh, and why. Raises a RunError if it exceeds a budget."""
    return Report(_run_job(_core.explain, model, inputs, options))


def plan(model: Source, inputs: Examples = None, **options: Option) -> Report:
    """Ranks meshes and choices for `devices` of a `machine`. Raises a RunError if none fits."""
    return Report(_run_job(_core.plan, model, inputs, options))


def train(model: Source, inputs: Inputs | None = None, **options: Option) -> list[dict[str, Any]]:
    """Trains on the rows of `inputs`, or on `data=FILE`, and keeps a checkpoint in `output`.

    Gives what `--log` says of each step. A PyTorch module takes the inputs by keyword, gives its
    loss first, and has its weights replaced by the trained ones.
    """
    if is_instance(model, "torch", "nn.Module"):
        from meshwright._torch.training import train_module

        return train_module(train, model, inputs or {}, options)
    if callable(model):
        raise _core.InputError(
            "train takes a model's path or a PyTorch module; for a JAX function, jit the whole "
            "step with donate_argnums"
        )
    arguments = _native.keywords(options), _native.tensors(inputs)
    # The run handles Ctrl-C itself: it ends after the step, with a checkpoint.
    steps, stopped_by = _core.train(str(model), *arguments, logging.getLogger("meshwright").warning)
    if stopped_by:
        signal.raise_signal(stopped_by)
    return [json.loads(step) for step in steps]


def evaluate(model: Model, inputs: Inputs | None = None, **options: Option) -> dict[str, Any]:
    """The loss on the rows of `inputs`, or on `data=FILE`, as `meshwright eval --json` gives it."""
    note = logging.getLogger("meshwright").warning
    printed = _native.run_job(
        lambda path, keywords, tensors: _core.evaluate(path, keywords, tensors, note),
        model,
        inputs,
        options,
    )
    return dict(json.loads(printed))


def generate(model: Model, prompts: str | Sequence[str] | Inputs, **options: Option) -> Any:
    """Continues a text, or each of several. For `input_ids` in a dict, gives the new tokens."""
    inputs = prompts if isinstance(prompts, Mapping) else {}
    texts = [prompts] if isinstance(prompts, str) else [] if inputs else list(prompts)
    if not inputs and not texts:
        raise _core.InputError("generate needs a text, a list of texts, or a dict with input_ids")
    tokens, continued = _native.run_job(
        lambda path, keywords, tensors: _core.generate(path, keywords, tensors, texts),
        model,
        inputs,
        options,
    )
    if inputs:
        return from_native(tokens, inputs.values())
    return continued[0] if isinstance(prompts, str) else continued
