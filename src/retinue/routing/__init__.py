"""Picking a specialist without a chat model: by rules, then by examples."""
