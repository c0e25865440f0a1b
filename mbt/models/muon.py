"""Muon (Jordan et al., 2024): momentum steps made orthogonal, so weak directions learn as fast as strong.

`torch.optim.Muon` works in bfloat16, which most CPUs emulate; there its step costs more than the network's.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315  # Five rounds of this quintic take singular values near to 1.


def orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        super().__init__(weights, {"lr": lr})

    def step(self, closure: Any = None) -> Any:
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                    momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                    update = orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                    # This factor gives the step the size of an AdamW step at the same rate.
                    weight.sub_(
                        update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5
                    )
