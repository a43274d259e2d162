"""The loop IR, and the arithmetic and analyses that every stage shares."""

from ports.ir.nodes import *  # noqa: F403
