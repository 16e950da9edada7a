"""Inspects what a classic Spark session has stored."""


def stored_rdds(spark):
    """The number of caches and local checkpoints."""
    return spark.sparkContext._jsc.getPersistentRDDs().size()


def state_of(spark):
    views = spark.sql("SHOW VIEWS").collect()
    return spark.conf.getAll, views, spark.getTags(), stored_rdds(spark)


def lose_stored_blocks(spark):
    """As when every executor ends."""
    for rdd in list(spark._jsc.getPersistentRDDs()):
        spark._jsc.sc().unpersistRDD(rdd, True)
