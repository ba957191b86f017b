# Canal's flat messages, landed in a table with the columns value, kafka_offset and dt.
table: dw.account_history_from_canal
keys: [id]
time_zone: Asia/Shanghai
source:
  table: ods.canal
  date_column: dt
changes:
  format: canal
  table: shop.account
  columns: id bigint, name string, balance decimal(9,2), born date, bio string
  order_by: [kafka_offset]  # the topic is partitioned by key
  null_values: ["0000-00-00"]
