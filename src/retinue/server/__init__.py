"""A team as an HTTP service. `service` is what it does, and `routes` only speak HTTP."""
