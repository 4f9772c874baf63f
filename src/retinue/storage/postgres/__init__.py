"""The PostgreSQL store, and what a cluster shares through it."""
