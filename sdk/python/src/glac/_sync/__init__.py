# Generated from _async/__init__.py by scripts/generate.py. Do not edit.
"""The synchronous client."""

from .agent import Agent, AgentRun
from .client import Glac
from .commands import Command
from .cube import Cube
from .desktop import Desktop
from .files import Files
from .sandbox import Sandbox
from .terminal import Terminal

__all__ = [
    "Agent",
    "AgentRun",
    "Command",
    "Cube",
    "Desktop",
    "Files",
    "Glac",
    "Sandbox",
    "Terminal",
]
