from zipper_spark.cli import main

main()
