"""PyTorch code stays in PyTorch: its tensors move to the GPU, and it is compiled."""

from collections.abc import Iterator

from ports.advice import Recommendation
from ports.survey.survey import Survey


def advise(survey: Survey) -> Iterator[Recommendation]:
    reason = "Stay in PyTorch: put the tensors on the GPU, and try torch.compile."
    yield Recommendation("torch", "port", reason)
    if survey.calls_named("no_grad", "inference_mode", "eval", "generate"):
        server = "vLLM" if survey.calls_named("generate") else "TensorRT"
        reason = f"This is inference, for which {server} is usually faster still."
        yield Recommendation("torch", "advice", reason)
