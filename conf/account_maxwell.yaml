# Maxwell's records, one on each line, in a directory for each day.
table: dw.account_history_from_maxwell
keys: [id]
time_zone: Asia/Shanghai
source:
  path: landing/maxwell/{date}
  format: text
  date_format: yyyy-MM-dd
changes:
  format: maxwell
  table: shop.account
  columns: id bigint, name string, balance decimal(9,2), born date, bio string
  late_days: 3
  select:
    bio: sha2(bio, 256)
