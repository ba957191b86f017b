# Debezium's JSON from PostgreSQL, with or without its schema, landed in a table with the columns value and dt.
table: dw.account_history_from_debezium
keys: [id]
time_zone: Europe/Berlin
source:
  table: ods.debezium
  date_column: dt
changes:
  format: debezium
  table: public.account
  columns: id bigint, name string, balance decimal(9,2), born date, bio string
  decimals: base64  # the connector's default; each decimal above has the scale that the database has
