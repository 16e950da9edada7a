"""What a classic Spark session holds."""


def stored_rdds(spark):
    """How many caches and local checkpoints."""
    return spark.sparkContext._jsc.getPersistentRDDs().size()


def state_of(spark):
    views = spark.sql("SHOW VIEWS").collect()
    return spark.conf.getAll, views, spark.getTags(), stored_rdds(spark)
