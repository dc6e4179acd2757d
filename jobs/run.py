"""spark-submit jobs/run.py takes the options of `cellpulse run`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("run")
