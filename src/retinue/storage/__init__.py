"""Where journals and attached files are kept."""
