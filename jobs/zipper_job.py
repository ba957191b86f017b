"""The spark-submit entry point: spark-submit --py-files dist/zipper_spark.zip jobs/zipper_job.py run ..."""

from zipper_spark.cli import main

if __name__ == "__main__":
    main()
