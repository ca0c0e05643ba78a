"""Device selection and capabilities."""

import torch

from nmndsl.errors import UsageError


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The device `name`, or by default the current accelerator, or else the CPU."""
    accelerator = (
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    )
    if name is None:
        return accelerator or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UsageError(f"`{name}` is not a device; try cpu, cuda, cuda:1 or mps") from None
    is_available = accelerator and accelerator.type == device.type
    if device.type != "cpu" and not (
        is_available and (device.index or 0) < torch.accelerator.device_count()
    ):
        raise UsageError(f"this machine has no `{name}` device")
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether the device has instructions for bfloat16, without which it is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def wait_for_device(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
