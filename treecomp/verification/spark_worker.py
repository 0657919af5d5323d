"""A script that answers queries on data.parquet, a line of JSON for each, until its input ends."""

import json
import os
import sys

from pyspark.sql import SparkSession

_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
    "spark.sql.files.maxPartitionBytes": "1t",  # one partition keeps the rows in order
}

if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever Java prints must not pass for a reply
    spark = SparkSession.builder.master("local[1]").config(map=_SETTINGS).getOrCreate()
    print("{}", file=replies)
    for line in sys.stdin:
        try:
            spark.read.parquet("data.parquet").createOrReplaceTempView("data")
            frame = spark.sql(json.loads(line))
            reply = {"names": frame.columns, "rows": frame.collect()}
        except Exception as error:  # Java's failures arrive under many types
            reply = {"error": str(error) or repr(error)}
        print(json.dumps(reply, default=float), file=replies)
    spark.stop()
