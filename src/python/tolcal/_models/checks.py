"""`check_model`, from its words to its report."""

import os
from typing import Any

from torch import Tensor, nn

from .._binding.options import take_options
from .._torch import private
from .arguments import Arguments, with_tensors
from .modules import home_of, is_opaque, tensors_of
from .pairing import Pairing
from .ports import Ported, apply_port, descend
from .report import ModelReport
from .walk import Walk
from .words import Words


def _inputs_for(model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """On the model's device; and in its type, unless some weight of its own has theirs."""
    home, types = home_of(model), {x.dtype for x in model.parameters()}
    devices = {x.device for x in tensors_of(model, True).values()}

    def converted(x: Tensor) -> Tensor:
        if home is None:
            return x
        is_foreign = x.is_floating_point() and x.dtype not in types
        return x.detach().to(
            x.device if x.device in devices else home.device, home.dtype if is_foreign else x.dtype
        )

    return with_tensors((args, kwargs), converted)


def check_model(
    model: Any, reference: nn.Module, inputs: tuple[Any, ...], given: dict[str, Any]
) -> ModelReport:
    if not isinstance(reference, nn.Module) or not callable(model):
        raise TypeError(
            "check_model takes a model and its reference, which must be a torch.nn.Module"
        )
    options = take_options({"message": given.pop("message", None)})
    heading = f"{os.fsdecode(options.file)}:{options.line}: " + (
        f"{options.message.decode()}: " if options.message else ""
    )
    words = Words.of(given, reference)
    model = model if isinstance(model, nn.Module) else Ported(model)
    source = private.uncompiled(model)
    if source is None:  # the module that a port's parts come from
        source = reference if is_opaque(model) or not list(model.children()) else model
    ours, theirs = (_inputs_for(each, inputs, words.kwargs) for each in (model, reference))
    if words.port and source is model:
        model = apply_port(words.port, model, Arguments(model, *ours))

    pairing = Pairing(model, reference, words.pairs, words.admits_other_weights)
    words.require_matches([*pairing.tested, *dict(source.named_modules())])
    walk = Walk(
        {a: (pairing.tested[a], pairing.reference[b]) for a, b in pairing.pairs.items()}, words
    )
    walk.run(ours, theirs)
    layers, failing = walk.layers, walk.failing_inputs
    is_whole = len(layers) == 1 and len(pairing.reference) > 1
    if words.port and is_whole and layers[0].has_failed:
        for layer, part in descend(
            source, reference, (_inputs_for(source, inputs, words.kwargs), theirs), words
        ):
            layers[0].verdict, layers[0].text = "not judged", "a part of it fails"
            layers, failing = [layer, *layers], part.failing_inputs
    if model is reference:
        layers[-1].remarks.append("it is its own reference; .to() and .half() make no copy")
    return ModelReport(layers, failing, heading, is_whole)
