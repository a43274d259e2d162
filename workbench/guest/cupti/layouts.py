"""The few CUPTI records that we read. Tests check every number here against CUPTI's headers.

New releases only append to these records, so one table serves CUDA 12 and 13.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

CONSTANTS = {
    "CUPTI_ACTIVITY_FLAG_FLUSH_FORCED": (FLUSH_FORCED := 1),
    "CUPTI_ACTIVITY_FLAG_MARKER_START": (MARKER_START := 2),
    "CUPTI_ACTIVITY_FLAG_MARKER_END": (MARKER_END := 4),
    "CUPTI_ACTIVITY_MEMCPY_KIND_HTOD": (HOST_TO_DEVICE := 1),
    "CUPTI_ACTIVITY_MEMCPY_KIND_DTOH": (DEVICE_TO_HOST := 2),
    "CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE": (PAGEABLE := 1),
    "CUPTI_ACTIVITY_MEMORY_KIND_DEVICE": (DEVICE_MEMORY := 3),
    "CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION": (ALLOCATION := 1),
    "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE": (STREAM_SYNC := 3),
    "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE": (CONTEXT_SYNC := 4),
    "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES": (ALL_DEVICES := 2),
    "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD": (PAGES_TO_DEVICE := 1),
    "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH": (PAGES_TO_HOST := 2),
    "CUPTI_CB_DOMAIN_DRIVER_API": (DRIVER_API := 1),
    "CUPTI_API_ENTER": (API_ENTER := 0),
}


class Field(NamedTuple):
    c_name: str
    offset: int
    code: str  # as the `struct` module writes it


class Layout:
    """Where a C struct keeps the fields that we read, by our names for them."""

    def __init__(self, c_type: str, **fields: tuple[str, int, str]) -> None:
        self.c_type = c_type  # without the version number that ends its name
        self.fields = {name: Field(*field) for name, field in fields.items()}
        text = "<"
        for field in self.fields.values():
            text += f"{field.offset - struct.calcsize(text)}x{field.code}"
        self.unpack_from = struct.Struct(text).unpack_from
        self.pack = struct.Struct(text).pack
        self.size = struct.calcsize(text)


KERNEL = Layout(
    "CUpti_ActivityKernel",
    registers=("registersPerThread", 6, "H"),
    start=("start", 16, "Q"),
    end=("end", 24, "Q"),
    stream=("streamId", 48, "I"),
    grid_x=("gridX", 52, "i"),
    grid_y=("gridY", 56, "i"),
    grid_z=("gridZ", 60, "i"),
    block_x=("blockX", 64, "i"),
    block_y=("blockY", 68, "i"),
    block_z=("blockZ", 72, "i"),
    static_shared=("staticSharedMemory", 76, "i"),
    dynamic_shared=("dynamicSharedMemory", 80, "i"),
    correlation=("correlationId", 92, "I"),
    name=("name", 104, "Q"),
    graph=("graphId", 156, "I"),
)
COPY = Layout(
    "CUpti_ActivityMemcpy",
    direction=("copyKind", 4, "B"),
    source=("srcKind", 5, "B"),
    destination=("dstKind", 6, "B"),
    size=("bytes", 8, "Q"),
    start=("start", 16, "Q"),
    end=("end", 24, "Q"),
    stream=("streamId", 40, "I"),
    correlation=("correlationId", 44, "I"),
)
FILL = Layout(
    "CUpti_ActivityMemset",
    size=("bytes", 8, "Q"),
    start=("start", 16, "Q"),
    end=("end", 24, "Q"),
    stream=("streamId", 40, "I"),
    correlation=("correlationId", 44, "I"),
)
MARKER = Layout(
    "CUpti_ActivityMarker",
    flags=("flags", 4, "I"),
    time=("timestamp", 8, "Q"),
    id=("id", 16, "I"),
    thread=("objectId.pt.threadId", 28, "I"),
    name=("name", 40, "Q"),
    domain=("domain", 48, "Q"),
)
SYNC = Layout(
    "CUpti_ActivitySynchronization",
    type=("type", 4, "I"),
    start=("start", 8, "Q"),
    end=("end", 16, "Q"),
)
MEMORY = Layout(
    "CUpti_ActivityMemory",
    operation=("memoryOperationType", 4, "I"),
    memory=("memoryKind", 8, "I"),
    size=("bytes", 24, "Q"),
    time=("timestamp", 32, "Q"),
)
MIGRATION = Layout(
    "CUpti_ActivityUnifiedMemoryCounter",
    direction=("counterKind", 4, "I"),
    size=("value", 8, "Q"),
    start=("start", 16, "Q"),
    end=("end", 24, "Q"),
)
MIGRATION_COUNTER = Layout(
    "CUpti_ActivityUnifiedMemoryCounterConfig",
    scope=("scope", 0, "I"),
    direction=("kind", 4, "I"),
    device=("deviceId", 8, "I"),
    enable=("enable", 12, "I"),
)
CALLBACK = Layout(
    "CUpti_CallbackData",
    site=("callbackSite", 0, "I"),
    parameters=("functionParams", 16, "Q"),
    result=("functionReturnValue", 24, "Q"),
    correlation=("correlationId", 64, "I"),
)

ACTIVITY_KINDS = {
    COPY: ("CUPTI_ACTIVITY_KIND_MEMCPY", 1),
    FILL: ("CUPTI_ACTIVITY_KIND_MEMSET", 2),
    KERNEL: ("CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL", 10),
    MARKER: ("CUPTI_ACTIVITY_KIND_MARKER", 12),
    MIGRATION: ("CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER", 25),
    SYNC: ("CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", 38),
    MEMORY: ("CUPTI_ACTIVITY_KIND_MEMORY2", 49),
}
