"""What lake formats share: the table's own commit carries the run's entry, and the ledger gets a copy afterwards.

The commit is the truth. The copy is needed because a table's log forgets.
"""
