"""Files that ship in the wheel. In a checkout these folders are links to the one copy at its top."""

from pathlib import Path

JOBS = Path(__file__).parent / "jobs"
HADOOP_CONF = Path(__file__).parent / "hadoop-conf"
