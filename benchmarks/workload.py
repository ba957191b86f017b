"""The benchmark's source table: 20 mixed columns; a day updates 1%, deletes 0.1%, inserts 0.2%."""

from pyspark.sql import functions as F


def snapshot(spark, keys, day, parts=4):
    """The full snapshot on day number `day` (0 is the first)."""
    rows = spark.range(0, keys + day * (keys // 500), 1, parts)
    draw = lambda d: F.pmod(F.xxhash64("id", F.lit(d)), F.lit(1000))
    rev, alive = F.lit(0), F.lit(True)
    for d in range(1, day + 1):
        rev = rev + (draw(d) < 10).cast("int")
        alive = alive & (draw(d) != 10)
    rows = rows.where(alive).withColumn("rev", rev)
    h = lambda n, m: F.pmod(F.xxhash64("id", F.lit(f"c{n}")), F.lit(m))
    v = lambda n, m: F.pmod(F.xxhash64("id", "rev", F.lit(f"c{n}")), F.lit(m))
    text = lambda p, c: F.concat(F.lit(p), c.cast("string"))
    return rows.select(
        "id",
        text("user_", F.hex(h(1, 1 << 40))).alias("name"),
        F.concat(F.hex(h(2, 1 << 48)), F.lit("@example.com")).alias("email"),
        F.when(h(3, 10) > 0, text("1", h(4, 10**10))).alias("phone"),
        F.concat(v(5, 9999).cast("string"), F.lit(" Long Street, Block "), F.hex(h(6, 1 << 32))).alias("address"),
        text("city_", h(7, 600)).alias("city"),
        text("region_", h(8, 34)).alias("region"),
        text("s", v(9, 6)).alias("status"),
        h(10, 8).cast("int").alias("tier"),
        v(11, 10**6).cast("int").alias("followers"),
        (v(12, 10**9) / 100).cast("decimal(14,2)").alias("balance"),
        (h(13, 10**6) / 1e3).alias("score"),
        (h(14, 2) == 0).alias("verified"),
        F.date_add(F.lit("1960-01-01").cast("date"), h(15, 16000).cast("int")).alias("birthday"),
        F.timestamp_seconds(h(16, 10**8) + 1_500_000_000).alias("created_at"),
        F.timestamp_seconds(v(17, 10**7) + 1_700_000_000).alias("modified_at"),
        F.when(h(18, 3) == 0, h(19, 10**7)).alias("referrer"),
        text("channel_", h(20, 20)).alias("channel"),
        F.when(h(21, 5) == 0, text("note ", F.hex(h(22, 1 << 60)))).alias("note"),
        h(23, 200).cast("int").alias("country"),
    )


def plain(rows, day):
    return rows


def narrow(rows, day):
    return rows.select("id", "status", "tier", "followers", "balance")


def with_load_time(rows, day):
    """Every row has the time at which that day's export ran."""
    return rows.withColumn("etl_time", F.timestamp_seconds(F.lit(1_704_074_400 + day * 86_400)))


def with_load_time_and_text_key(rows, day):
    return with_load_time(rows, day).withColumn("id", F.expr("concat('C', lpad(id, 10, '0'))"))
