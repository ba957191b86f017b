"""The logic: DataFrames and plain values in and out, with no reads or writes."""
