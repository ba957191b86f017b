# The usual Hive convention: sdate and edate as yyyyMMdd text, both days included, 99991231 for open rows.
table: dw.customer_history
format: hive
keys: [id]
source:
  table: ods.customer
  date_column: dt
  date_format: yyyyMMdd
ignore: [etl_time]
