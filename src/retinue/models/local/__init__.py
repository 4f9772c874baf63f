"""The embedded model: llama.cpp, and the help that a very small model needs to be an agent."""

from retinue.models.local.chat import LocalChat

__all__ = ["LocalChat"]
