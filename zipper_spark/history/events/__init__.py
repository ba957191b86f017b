"""From the events of a change log to each key's state at the end of each day."""
