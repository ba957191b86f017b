# The Oracle-style convention: real dates, and a version replaced on a day ends on that day.
table: dw.account_history
format: delta
keys: [ACCOUNT_ID]
source:
  path: drops/account_{date}.csv.gz
  schema: ACCOUNT_ID bigint, BALANCE decimal(18,2)
validity:
  start: START_DATE
  end: END_DATE
  type: date
  open_end: 3000-12-31
  interval: half_open
