"""spark-submit jobs/features.py takes the options of `cellpulse features`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("features")
