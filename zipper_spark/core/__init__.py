"""The rules: DataFrames and plain values in and out. Start with `layout`, `sets` and `splice`."""
