"""The embedded model: a GGUF file that llama.cpp runs on this machine."""

from retinue.models.local.chat import LocalChat

__all__ = ["LocalChat"]
