"""spark-submit jobs/anomalies.py takes the options of `cellpulse anomalies`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("anomalies")
