# A MySQL binlog that lands in a table with the columns
#   account_id, username, followers_count, modified_at, op, binlog_file, binlog_position, dt
# The op and ordering columns are not stored.
table: dw.account_followers_history
keys: [account_id]
source:
  table: ods.account_binlog
  date_column: dt
changes:
  op_column: op
  delete_values: [DELETE]
  order_by: [binlog_file, binlog_position]
