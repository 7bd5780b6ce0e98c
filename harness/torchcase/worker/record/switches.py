"""The process-wide switches of torch that a call should leave as eager leaves them."""

from __future__ import annotations

import torch

from .. import torch_compat


def read() -> dict[str, str]:
    switches = {
        "grad mode": torch.is_grad_enabled(),
        "inference mode": torch.is_inference_mode_enabled(),
        "default dtype": torch.get_default_dtype(),
        "deterministic algorithms": torch.are_deterministic_algorithms_enabled(),
        "deterministic warn_only": torch.is_deterministic_algorithms_warn_only_enabled(),
        "anomaly detection": torch.is_anomaly_enabled(),
        "autocast cache": torch.is_autocast_cache_enabled(),
        "flash attention": torch.backends.cuda.flash_sdp_enabled(),
        "math attention": torch.backends.cuda.math_sdp_enabled(),
        "mkldnn": torch.backends.mkldnn.enabled,
        "cudnn": torch.backends.cudnn.enabled,
        **torch_compat.private_switches(),
    }
    return {name: str(value) for name, value in switches.items()}
