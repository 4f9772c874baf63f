"""The desk's specialists, one file each."""
