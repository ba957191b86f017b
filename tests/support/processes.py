"""Real processes for tests."""

# Plans on a few rows never run long enough to repay the optimising compiler, and no test cuts the power.
SHORT_LIVED_JVM = (
    "-XX:+UseParallelGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -Xms1g -Ddelta.log.cacheSize=3 "
    "-Dderby.language.statementCacheSize=1000 -Dderby.system.durability=test"
)
