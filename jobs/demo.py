"""spark-submit jobs/demo.py takes the options of `cellpulse demo`."""

from cellpulse.cli import job

if __name__ == "__main__":
    job("demo")
