"""Two rules that users have installed. `eager` is the reference, run in the inputs' types."""

from torch import Tensor


def flash_attention_rule(output: Tensor, eager: Tensor, truth: Tensor) -> bool:
    """At most twice the largest error of the reference, run in the inputs' type."""
    return bool((output - truth).abs().max() <= 2 * (eager - truth).abs().max())


def compile_rule(output: Tensor, eager: Tensor, truth: Tensor) -> bool:
    from torch._dynamo.utils import same

    return bool(same(eager, output, truth, tol=1e-4, log_error=lambda *_: None))
