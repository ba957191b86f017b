"""Change logs: from what a source delivers to flat events."""
