"""Long memory at a cost linear in length: damped oscillators, one for each channel.

A mode's state follows s[t] = λ s[t − 1] + x[t], with λ = exp(−rate + i·angle). An angle of zero makes a running mean.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCK = 32  # rows that one matrix product filters at a time
LONGEST = 4096  # time constant, in rows


def run_modes(x: Tensor, rate: Tensor, angle: Tensor, readout: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """Re(readout · s) for `x` (channels, batch, time), and the last state. States are complex (channels, batch).

    Time is a multiple of `BLOCK`, or shorter. Within each block the filter is a matrix; only states pass between them.
    """
    (channels, batch, length), size = x.shape, min(BLOCK, x.shape[-1])

    def powers(exponents: Tensor) -> Tensor:
        modulus = (-rate[:, None] * exponents).clamp(min=-30).exp()  # denormal numbers are slow
        return torch.polar(modulus, angle[:, None] * exponents)

    blocks, within = x.reshape(channels, -1, size), powers(torch.arange(size + 1, device=x.device))
    added = torch.view_as_complex(blocks @ torch.view_as_real(within[:, :-1].flip(1))).view(channels, batch, -1)
    states = torch.cat([state.unsqueeze(-1), added], -1)
    jumps = [2**power for power in range((length // size).bit_length())]
    for jump, factor in zip(jumps, powers(size * torch.tensor(jumps, device=x.device)).T, strict=True):
        states = states + factor[:, None, None] * functional.pad(states, (jump, -jump))
    kernel = readout[:, None] * within
    toeplitz = functional.pad(kernel.real[:, :-1], (size - 1, 0)).unfold(1, size, 1).flip(1)
    carried = torch.view_as_real(states[..., :-1].flatten(1)) @ torch.stack([kernel.real, -kernel.imag], 1)[..., 1:]
    return torch.baddbmm(carried, blocks, toeplitz).view_as(x), states[..., -1]


def running_means(x: Tensor, time_constants: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's exponential mean, with a time constant of its own."""
    rate = 1 / time_constants
    return run_modes(x, rate, 0 * rate, torch.polar(-torch.expm1(-rate), 0 * rate), state)


class Modes(nn.Module):
    """Learnt time constants, frequencies and readouts. Every other mode oscillates."""

    frequency_unit: Tensor
    gain: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.log_rate, self.frequency = nn.Parameter(torch.zeros(channels)), nn.Parameter(torch.zeros(channels))
        self.readout = nn.Parameter(torch.zeros(2, channels))
        self.register_buffer("frequency_unit", torch.zeros(channels))
        self.register_buffer("gain", torch.ones(channels))

    @torch.no_grad()
    def fit(self, x: Tensor, longest: float) -> None:
        """Spreads the time constants from one row to `longest`, and makes each output about as large as its input."""
        constants, oscillates = longest ** torch.rand(len(x)), torch.arange(len(x)) % 2
        self.log_rate.copy_(-constants.log())
        self.frequency.copy_((16 ** torch.rand(len(x)) / 2).minimum(2.5 * constants))
        self.frequency_unit.copy_(oscillates / constants)
        self.readout.copy_(torch.stack([torch.ones(len(x)), torch.randn(len(x)) * oscillates]))
        output = self.forward(x, torch.zeros(x.shape[:2], dtype=torch.complex64, device=x.device))[0]
        self.gain *= (x.flatten(1).std(1) / (output.flatten(1).square().mean(1).sqrt() + 1e-6)).clamp(max=10)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        rate = self.log_rate.clamp(min=-math.log(LONGEST)).exp()
        readout = torch.complex(*self.readout) * self.gain * -torch.expm1(-rate)
        return run_modes(x, rate, self.frequency * self.frequency_unit, readout, state)
