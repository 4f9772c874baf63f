"""Running the examples of the docs as a reader would."""
