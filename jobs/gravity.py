"""spark-submit jobs/gravity.py takes the options of `cellpulse gravity`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("gravity")
