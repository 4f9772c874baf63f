"""What a server keeps in a SQL store, beside the runs."""
