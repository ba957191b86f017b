"""The record of a table's runs."""
