"""Picking a specialist without a chat model."""
