"""Turns `--device` into the environment under which CUDA sees that GPU alone."""

import os

from workbench.errors import WorkbenchError
from workbench.gauges.nvml import Device, NoDevices, list_devices

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


def device_environment(choice: str) -> dict[str, str]:
    """`choice` is a UUID, the start of one, or an index.

    An index counts within CUDA_VISIBLE_DEVICES where that is set, else as nvidia-smi does.
    """
    try:
        devices = _allowed(list_devices())
    except NoDevices as error:
        raise WorkbenchError(f"--device {choice}: {error}. Leave --device out.") from error
    if choice.isdecimal():
        matches = [device for index, device in devices if index == int(choice)][:1]
    else:
        matches = [device for _, device in devices if _has_uuid(device, choice)]
    if len(matches) != 1:
        listed = "; ".join(f"{index}: {device.name}, {device.uuid}" for index, device in devices)
        raise WorkbenchError(
            f"--device {choice} does not name one GPU that you may use. "
            + (f"Choose from {listed}." if listed else f"{VISIBLE_DEVICES} hides them all.")
        )
    return {VISIBLE_DEVICES: matches[0].uuid}


def _allowed(devices: list[Device]) -> list[tuple[int, Device]]:
    """The devices that a scheduler or the user has left visible, each with its index."""
    if (visible := os.environ.get(VISIBLE_DEVICES)) is None:
        return [(device.index, device) for device in devices]
    allowed: list[tuple[int, Device]] = []
    for entry in map(str.strip, visible.split(",")):
        named = (each for each in devices if entry == str(each.index) or _has_uuid(each, entry))
        if (device := next(named, None)) is None:
            break  # as CUDA does, ignore all that follows a bad entry
        allowed.append((len(allowed), device))
    return allowed


def _has_uuid(device: Device, start: str) -> bool:
    bare = device.uuid.partition("-")[2]
    is_index = start.isdecimal() or not start
    return not is_index and (device.uuid.startswith(start) or bare.startswith(start))
