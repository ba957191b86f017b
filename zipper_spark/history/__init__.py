"""The rules of a history, and the plans that apply them. Nothing here opens a table or a file."""
