"""Using a server from Python. Nothing here imports LangGraph."""
