"""Checks for a Java that Spark runs on. Standard library only: the scripts call it before installing."""

import os
import re
import shutil
import subprocess
import sys

from cellpulse.errors import SetupError

# Later versions dropped a call that Hadoop makes.
MIN_JAVA, MAX_JAVA = 17, 22


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(home, "bin") if home else None)
    cure = f"Install Java {MIN_JAVA} or 21 (such as Temurin or OpenJDK), or point JAVA_HOME at it."
    if not java:
        where = f"in JAVA_HOME ({home})" if home else "on the PATH"
        raise SetupError(f"Spark needs Java, and there is none {where}. {cure}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace", check=False)
    version = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    if not version:
        raise SetupError(f"Spark needs Java, and {java} does not run. {cure}")
    if not MIN_JAVA <= int(version[1]) <= MAX_JAVA:
        raise SetupError(f"Spark needs Java {MIN_JAVA} to {MAX_JAVA}, and {java} is Java {version[1]}. {cure}")


if __name__ == "__main__":
    try:
        check_java()
    except SetupError as error:
        sys.exit(f"Error: {error}")
