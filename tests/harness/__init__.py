"""Drives the `lanescope` executable as an editor or a user would. It knows nothing of the product's insides."""
