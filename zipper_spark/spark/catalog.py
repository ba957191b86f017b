"""What the catalog says about a table, asked in SQL."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from zipper_spark.spark import jvm, sql
from zipper_spark.spark.files import from_uri, plain_location

SESSION_CATALOG = "spark_catalog"
MAX_TABLES_SEARCHED = 2_000
_NAMES_PER_QUESTION = 100  # the metastore makes one nested OR of them, and fails on a thousand or so
_PRINTS_URIS = re.compile(r"3\.5\.[0-5]\b")  # the Spark versions before SPARK-51307


@dataclass(frozen=True)
class Description:
    details: dict[str, str]
    partition_columns: list[str]

    @property
    def location(self) -> str:
        return self.details["Location"]

    @property
    def provider(self) -> str:
        return self.details.get("Provider", "view").lower()

    @property
    def properties(self) -> dict[str, str]:
        """Gives the properties of the table and of its storage, by their names in lower case."""
        listed = (self.details.get(section, "[]")[1:-1] for section in ("Storage Properties", "Table Properties"))
        pairs = (pair.partition("=") for text in listed for pair in re.split(r", ?(?=[^\s,=]+=)", text) if pair)
        return {name.lower(): value for name, _, value in pairs}

    def is_set(self, property_name: str) -> bool:
        return self.properties.get(property_name.lower(), "").lower() == "true"


def describe(spark: SparkSession, quoted_table: str) -> Description | None:
    if not spark.catalog.tableExists(quoted_table):
        return None
    rows = spark.sql(f"DESCRIBE TABLE EXTENDED {quoted_table}").collect()
    section, details, partition_columns = "", {}, []
    for name, value, _ in rows:
        if name.startswith("# ") and not value:
            section = name
        elif section == "# Partition Information" and name and name != "# col_name":
            partition_columns.append(name.strip("`"))
        elif section == "# Partitioning" and name.startswith("Part ") and not value.endswith(")"):  # no transform
            partition_columns.append(value.strip("`"))
        elif section in ("# Detailed Table Information", "# Storage Information"):
            details[name] = value
    if "Location" in details:
        is_v1 = "Table" in details  # Delta's tables are described by other code, which prints the path
        details["Location"] = (
            shown_location(spark, details["Location"]) if is_v1 else plain_location(details["Location"])
        )
    return Description(details, partition_columns)


def refresh(spark: SparkSession, quoted_table: str) -> None:
    """Makes the session forget what it knows of a table. `catalog.refreshTable` leaves a catalog's own cache alone."""
    spark.sql(f"REFRESH TABLE {quoted_table}")


def exists_now(spark: SparkSession, quoted_table: str) -> bool:
    """Asks past a catalog's cache, which may still have a table that another process has dropped."""
    if not spark.catalog.tableExists(quoted_table):
        return False
    refresh(spark, quoted_table)
    return spark.catalog.tableExists(quoted_table)


def shown_location(spark: SparkSession, shown: str) -> str:
    """Gives the directory that DESCRIBE or SHOW names for a metastore's table or partition."""
    return from_uri(shown) if "%" in shown and _PRINTS_URIS.match(spark.version) else plain_location(shown)


def partition_values(spark: SparkSession, quoted_table: str, description: Description | None = None) -> list[list[str]]:
    """Lists the values of each partition that the metastore lists. SQL takes four times as long as a direct call."""
    if description and jvm.is_available(spark) and "Table" in description.details:
        names = jvm.partition_names(spark, description.details["Database"], description.details["Table"])
    else:
        names = [row[0] for row in spark.sql(f"SHOW PARTITIONS {quoted_table}").collect()]
    return [[unquote(part.partition("=")[2]) for part in name.split("/")] for name in names]


def partition_location(spark: SparkSession, quoted_table: str, partition: str) -> str:
    """Gives a partition's directory. `partition` is what `sql.partition` gives."""
    rows = spark.sql(f"DESCRIBE TABLE EXTENDED {quoted_table} {partition}").collect()
    details = rows[[row[0] for row in rows].index("# Detailed Partition Information") :]
    return shown_location(spark, next(row[1] for row in details if row[0] == "Location"))


def create_database_of(spark: SparkSession, table: str) -> None:
    database = table.rpartition(".")[0]
    if database and not spark.catalog.databaseExists(sql.table_name(database)):
        spark.sql(f"CREATE DATABASE IF NOT EXISTS {sql.table_name(database)}")


def database_location(spark: SparkSession, database: str) -> str:
    """Says where the database keeps its tables or, if it does not exist yet, will keep them."""
    quoted = sql.table_name(database)
    if not spark.catalog.databaseExists(quoted):
        return f"{plain_location(str(spark.conf.get('spark.sql.warehouse.dir')))}/{database.split('.')[-1].lower()}.db"
    details = {row[0]: row[1] for row in spark.sql(f"DESCRIBE DATABASE {quoted}").collect()}
    return from_uri(details["Location"])


def default_location(spark: SparkSession, table: str) -> str:
    """Gives the directory that a managed table of this name gets."""
    return f"{database_location(spark, database_of(spark, table))}/{table.split('.')[-1].lower()}"


def catalog_of(spark: SparkSession, table: str) -> str:
    return table.split(".")[0] if table.count(".") > 1 else spark.catalog.currentCatalog()


def full_name(spark: SparkSession, table: str) -> str:
    if table.count(".") > 1:
        return table
    return f"{catalog_of(spark, table)}.{database_of(spark, table)}.{table.rpartition('.')[2]}"


def is_in_session_catalog(spark: SparkSession, table: str) -> bool:
    return catalog_of(spark, table).lower() == SESSION_CATALOG


def database_of(spark: SparkSession, table: str) -> str:
    return table.rpartition(".")[0] or spark.catalog.currentDatabase()


def in_metastore(database: str) -> str:
    """Quotes a Hive database's name, so that it holds whichever catalog is the current one."""
    return f"{SESSION_CATALOG}.{sql.name(database)}"


def table_locations(spark: SparkSession, own_database: str) -> dict[str, str]:
    """Gives the directory of each table, by `database.table`.

    A catalog with more than MAX_TABLES_SEARCHED tables is searched in `own_database`, and for zipper tables elsewhere.
    """
    databases = [row[0].strip("`") for row in spark.sql(f"SHOW DATABASES IN {SESSION_CATALOG}").collect()]
    tables = {database: _tables_in(spark, database) for database in databases}
    is_small = sum(map(len, tables.values())) <= MAX_TABLES_SEARCHED
    locations = {}
    for database, names in tables.items():
        if not (is_small or database == own_database):
            names = {name for name in names if f"{name}__runs" in names}
        listed = sorted(names)
        for first in range(0, len(listed), _NAMES_PER_QUESTION):
            pattern = sql.text("|".join(listed[first : first + _NAMES_PER_QUESTION]))
            for row in spark.sql(f"SHOW TABLE EXTENDED IN {in_metastore(database)} LIKE {pattern}").collect():
                if found := re.findall(r"^Location: (.+)$", row["information"], re.MULTILINE):
                    locations[f"{database}.{row['tableName']}"] = shown_location(spark, found[-1])
    return locations


def _tables_in(spark: SparkSession, database: str) -> set[str]:
    try:
        rows = spark.sql(f"SHOW TABLES IN {in_metastore(database)}").collect()
    except AnalysisException:  # dropped meanwhile, or not ours to read
        return set()
    return {row["tableName"] for row in rows if not row["isTemporary"]}


def cause_of(error: Exception | str) -> str:
    """Gives the catalog's own words, without the Java classes and the plan around them."""
    return re.sub(r"^([\w.]+Exception: )+", "", str(error).strip().splitlines()[0])[:300].rstrip(". ")
