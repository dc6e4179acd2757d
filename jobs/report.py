"""spark-submit jobs/report.py takes the options of `cellpulse report`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("report")
