"""The order of one key's events, where their times and their positions do not simply agree."""
