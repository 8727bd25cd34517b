"""Which device to use, and where bfloat16 pays."""

import torch

_gpu = "cuda"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def best_device() -> torch.device:
    return torch.device(_gpu if torch.cuda.is_available() else "cpu")


def take_gpu(number: int) -> None:
    """For all threads of this process. PyTorch's own current device holds for one only."""
    global _gpu
    _gpu = f"cuda:{number}"
