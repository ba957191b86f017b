# A flat log of partial updates, in a table with the columns
#   order_id, status, address, op, happened_at, seq, dt
table: dw.order_history
keys: [order_id]
time_zone: America/New_York
source:
  table: ods.order_events
  date_column: dt
changes:
  time_column: happened_at
  order_by: [seq]
  op_column: op
  upsert_values: [CREATED, CHANGED]
  delete_values: [REMOVED]
  keep_when_null: all
