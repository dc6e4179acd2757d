"""The anomaly detectors on Spark Structured Streaming."""
