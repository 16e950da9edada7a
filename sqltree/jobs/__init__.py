"""What a scheduled job does, from the command line or from SQL: fit, assess, and check bounds."""
