"""Java libraries for the tests in tests/cluster, which Maven fetches once."""

import subprocess

from support.samples import ROOT

FOLDER = ROOT / "build/jars"


def jars(*artifacts):
    """The file of each GROUP:NAME:VERSION, without what it depends on. PySpark's own JARs hold most of that."""
    files = [FOLDER / "{1}-{2}.jar".format(*artifact.split(":")) for artifact in artifacts]
    for artifact, file in zip(artifacts, files, strict=True):
        if not file.exists():
            command = "mvn", "--batch-mode", "--quiet", "dependency:copy", f"-Dartifact={artifact}"
            subprocess.run([*command, f"-DoutputDirectory={FOLDER}"], check=True)
    return files
