"""One prediction from several components'."""

from collections.abc import Iterable, Mapping

import numpy as np

from gafcnn.config import Frozen

_LEAST_VARIATION = 0.1  # of a target's variance, which held-out rows must show to judge by


class Blend(Frozen):
    """Each component's weight for each output. An output's weights sum to one."""

    weights: dict[str, tuple[float, ...]]

    @classmethod
    def even(cls, names: Iterable[str], n_outputs: int) -> "Blend":
        names = list(names)
        return cls(weights=dict.fromkeys(names, (1 / len(names),) * n_outputs))

    @classmethod
    def fit(cls, components: Mapping[str, np.ndarray], labels: np.ndarray, variances: np.ndarray) -> "Blend":
        """From held-out (outputs, cases). It starts at the first component, and steps toward each other in turn.

        These are single members' errors, and averaging the members will remove some of the first's noise. So each
        step is the square of the one at which the held-out error is least.
        """
        weights = np.zeros((len(components), len(labels)))
        weights[0] = 1
        for output, truth in enumerate(labels):
            known = ~np.isnan(truth)
            if not known.any() or truth[known].var() < _LEAST_VARIATION * variances[output]:  # rare events were missed
                continue
            opinions = np.stack([it[output, known] for it in components.values()])
            for index in range(1, len(opinions)):
                blended = weights[:, output] @ opinions
                change = opinions[index] - blended
                step = np.clip(change @ (truth[known] - blended) / (change @ change + 1e-30), 0, 1) ** 2
                weights[:, output] *= 1 - step
                weights[index, output] = step
        return cls(weights=dict(zip(components, map(tuple, weights.tolist()), strict=True)))

    def __call__(self, components: Mapping[str, np.ndarray]) -> np.ndarray:
        terms = [np.array(weights, np.float32)[:, None] * components[name] for name, weights in self.weights.items()]
        return sum(terms[1:], terms[0])
