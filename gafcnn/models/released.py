"""What only stored models need. Training never builds these."""

from typing import Any

import torch
from torch import Tensor

from gafcnn.models.row_networks import LINEAR, CorrectedLine


class RowMixedIn(CorrectedLine):
    """Format 1 mixed the row component into the line before the correction, which no blend afterwards reproduces."""

    row_share: Tensor

    def __init__(self, *parts: Any, **sizes: Any) -> None:
        super().__init__(*parts, **sizes)
        self.register_buffer("row_share", torch.zeros_like(self.centre))

    def _base(self, others: dict[str, Tensor]) -> Tensor:
        return others[LINEAR].lerp(others["row"], self.row_share)
