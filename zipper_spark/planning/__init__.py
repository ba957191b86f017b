"""From an input to a ChangeSet. All tuning for speed lives here."""
