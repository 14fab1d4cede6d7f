"""Starts and checks the Spark session: the one that `spark-submit` prepared, or else a quiet local one."""

import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from importlib import import_module
from pathlib import Path
from weakref import WeakSet

import pyspark
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from threadsift import storage
from threadsift.errors import ThreadsiftError, UsageError
from threadsift.log import log
from threadsift.machine import GIB, MEMORY_FOR_CORE, machine_memory
from threadsift.settings import Settings

FEWEST_ROWS_IN_TASK = 20_000
MOST_ROWS_IN_TASK = 1_000_000
OLDEST_PYSPARK = (3, 5)
SPARK_FAILURES = (PySparkException, Py4JError)

_checked_contexts = WeakSet[SparkContext]()

_DEFAULT_PROPERTIES = {
    "spark.app.name": "threadsift",
    "spark.log.level": "ERROR",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    # We pass Spark the path of every file to read. Above this many paths, it would start a task to list each.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "20000",
    "spark.sql.files.openCostInBytes": str(2**18),
    # Without these, glibc hands each batch's arrays back to the system, and page faults take a tenth of the time.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(2**25),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**27),
}
_LOCAL_PROPERTIES = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC",
}


def session(settings: Settings, scratch: str | None = None) -> SparkSession:
    """Returns the session, for work on DataFrames. Starting it takes seconds more than the context alone does."""
    context = spark_context(settings, scratch)
    return SparkSession.getActiveSession() or SparkSession(context)


def spark_context(settings: Settings, scratch: str | None = None) -> SparkContext:
    """Returns the SparkContext, and starts Spark on first use.

    Whatever `spark-submit` was told wins over the `[spark]` settings, and those win over our defaults.

    `scratch` is a run's temporary folder in the warehouse. A local Spark spills there, so that the files of a killed
    run can be cleared up later. A cluster's executors must be able to see it.
    """
    check_classic(settings)
    active_session = SparkSession.getActiveSession()
    if active_session:
        return active_session.sparkContext
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if is_submitted():
        context = submitted_context(settings)
    else:
        context = _launch(_launch_properties(settings, scratch))
    if context not in _checked_contexts:
        _check_executors(context, scratch)
        _checked_contexts.add(context)
    return context


def is_spark_asked_for(settings: Settings) -> bool:
    """Tells whether Spark is running, or the user has said how it should run. If not, small jobs do without it."""
    return bool(is_submitted() or SparkContext._active_spark_context or settings.spark or settings.partitions)


def _launch_properties(settings: Settings, scratch: str | None) -> dict[str, str]:
    """Returns the properties for a Spark that we start ourselves."""
    user_properties = _user_properties(settings)
    memory = machine_memory()
    cores = os.cpu_count() or 1
    driver_bytes = max(GIB, min(memory // 4, cores * GIB))
    properties = _DEFAULT_PROPERTIES | {"spark.driver.memory": f"{driver_bytes // 2**20}m"}
    if user_properties.get("spark.master", "local").startswith("local"):
        properties |= _LOCAL_PROPERTIES
        most_workers = max(1, memory // MEMORY_FOR_CORE)
        if most_workers < cores:
            properties["spark.master"] = f"local[{most_workers}]"
        if scratch and not storage.is_remote(scratch) and "," not in scratch:  # Spark splits this property at commas.
            properties["spark.local.dir"] = scratch
    return properties | user_properties


def check_classic(settings: Settings) -> None:
    """Checks that PySpark is new enough and does not use Spark Connect, which has no SparkContext for the jobs."""
    if _pyspark_version() < OLDEST_PYSPARK:
        raise ThreadsiftError(f"threadsift needs PySpark 3.5 or later, and this is {pyspark.__version__}.")
    submitted = dict(_submitted_conf().getAll()) if is_submitted() else {}
    causes = {
        "SPARK_REMOTE": os.environ.get("SPARK_REMOTE"),
        "--remote": submitted.get("spark.remote"),
        "spark.api.mode=connect": submitted.get("spark.api.mode", "").lower() == "connect",
        "spark.remote": settings.spark.get("spark.remote"),
        "the Connect session": "SPARK_CONNECT_MODE_ENABLED" in os.environ,
    }
    for cause, is_set in causes.items():
        if is_set:
            raise UsageError(
                f"This job needs a classic Spark session, not Spark Connect: run it without {cause}, "
                "or use score_dataframe, which works on both."
            )


def _pyspark_version() -> tuple[int, ...]:
    return tuple(int(part) for part in pyspark.__version__.split(".")[:2])


def is_submitted() -> bool:
    """Returns whether `spark-submit` started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def submitted_context(settings: Settings) -> SparkContext:
    """Returns the context in the JVM that `spark-submit` started. Our properties fill in those that it lacks."""
    conf = _submitted_conf()
    for key, value in (_DEFAULT_PROPERTIES | _user_properties(settings)).items():
        conf.setIfMissing(key, value)
    return SparkContext.getOrCreate(conf)


def _submitted_conf() -> SparkConf:
    SparkContext._ensure_initialized()
    return SparkConf()


def _user_properties(settings: Settings) -> dict[str, str]:
    """Returns the `[spark]` settings as strings, with booleans in lower case."""
    return {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.spark.items()}


def _check_executors(context: SparkContext, scratch: str | None) -> None:
    """Raises if an executor cannot see the warehouse, or has other threadsift code and so would score differently."""
    local_folder = scratch if scratch and not storage.is_remote(scratch) else None

    # This function is nested so that it is pickled whole, and runs even on an executor without threadsift.
    def examine(_: object) -> tuple[str, bool]:
        """Returns this machine's threadsift version with a checksum of its code, and whether it sees the folder."""
        sees_folder = local_folder is None or os.path.isdir(local_folder)
        try:
            package = import_module("threadsift")
        except ImportError:
            return "none", sees_folder
        package_folder = Path(str(package.__file__)).parent
        sources: list[Path] = []
        for folder, _subfolders, names in os.walk(package_folder, followlinks=True):  # A checkout's packages are links.
            sources.extend(Path(folder, name) for name in names if name.endswith(".py"))
        checksum = zlib.crc32(b"".join(path.read_bytes() for path in sorted(sources)))
        return f"{package.__version__} (code {checksum:08x})", sees_folder

    if is_local(context) and context.pythonExec == sys.executable:
        return
    tasks = context.defaultParallelism
    driver_version, _ = examine(None)
    reports = context.parallelize(range(tasks), tasks).map(examine).collect()
    other_versions = {version for version, _ in reports} - {driver_version}
    if other_versions:
        raise ThreadsiftError(
            f"The driver has threadsift {driver_version}, and executors have {' and '.join(sorted(other_versions))}. "
            "Send them the same packed environment: see docs/guides/cluster.md."
        )
    if not all(sees_folder for _, sees_folder in reports):
        raise UsageError(
            f"Executors cannot see {Path(str(local_folder)).parents[1]}. A path without a scheme is on each machine's "
            "own disk: put the warehouse on a shared one, or give a URI such as hdfs:///PATH."
        )


def is_local(context: SparkContext) -> bool:
    """Returns whether Spark runs in local mode, with a master of `local` or `local[...]`."""
    return bool(re.fullmatch(r"local(\[.*\])?", str(context.master)))


def _launch(properties: dict[str, str]) -> SparkContext:
    """Starts a JVM and a context with these properties, unless one is running. The JVM's output is captured."""
    if SparkContext._active_spark_context:
        return SparkContext._active_spark_context
    check_java()
    if "spark.driver.bindAddress" in properties:
        os.environ.setdefault("SPARK_LOCAL_IP", properties["spark.driver.bindAddress"])
    conf = SparkConf().setAll(list(properties.items()))
    with tempfile.TemporaryFile("w+") as jvm_output:
        streams = {"stdout": jvm_output, "stderr": None if log.isEnabledFor(logging.DEBUG) else jvm_output}
        try:
            return SparkContext(conf=conf, gateway=launch_gateway(conf, streams))
        except PySparkException as error:
            jvm_output.seek(0)
            lines = jvm_output.read().splitlines()
            messages = [line for line in lines if line.strip() and not line.startswith("\t")]  # Not stack frames.
            raise ThreadsiftError(f"Spark did not start: {' '.join(messages[-2:]) or error}") from error


def check_java() -> None:
    """Refuses a machine whose Java would not run this PySpark."""
    home = os.environ.get("JAVA_HOME")
    version = _java_version(home)
    if version is not None and _is_supported_java(version):
        return
    installed = "no Java" if version is None else f"Java {version}"
    raise ThreadsiftError(
        f"Found {installed} {'in JAVA_HOME' if home else 'on PATH'}: install Java 17, which PySpark "
        f"{pyspark.__version__} runs on (apt install openjdk-17-jre-headless, or brew install openjdk@17)."
    )


def _java_version(home: str | None) -> int | None:
    """Returns the major version of the Java in `home`, or without a `home` of the one on PATH. None means no Java."""
    java = shutil.which("java", path=f"{home}/bin" if home else None)
    if not java:
        return None
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', banner)
    return int(match[1]) if match else None


def _is_supported_java(version: int) -> bool:
    """Returns whether the installed PySpark runs on this major version of Java."""
    if _pyspark_version() == OLDEST_PYSPARK:
        return 8 <= version <= 17  # Spark 3.5 starts on a newer Java, but its Arrow library then fails.
    return version >= 17


def task_count(context: SparkContext, rows: int, settings: Settings) -> int:
    """Returns how many tasks a shuffle of `rows` should have, unless the user has set the number.

    The count is a multiple of the cores, but not so high that each task writes tiny files.
    """
    user_count = settings.partitions or context.getConf().get("spark.sql.shuffle.partitions")
    if user_count:
        return int(user_count)
    cores = context.defaultParallelism
    tasks_per_core = -(-rows // (cores * MOST_ROWS_IN_TASK))  # The division rounds up.
    return max(1, min(cores * tasks_per_core, rows // FEWEST_ROWS_IN_TASK))


def describe_failure(error: BaseException) -> str:
    """Returns the cause of a failure in one line, without Python's or the JVM's stack trace."""
    if not isinstance(error, SPARK_FAILURES):
        if isinstance(error, ThreadsiftError | OSError):
            return str(error)
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    cause = _root_cause(error)
    missing_module = re.match(r"ModuleNotFoundError: No module named '(\w+)", cause)
    if missing_module:
        module = missing_module[1]
        return f"Executors lack {module}. Send them build/threadsift.pex, built with the extras that this job uses."
    message = re.sub(r"^(: |Caused by: |threadsift[.]errors[.][A-Za-z]+: )", "", cause)
    return f"Spark failed: {message[:600]}"


def _root_cause(error: BaseException) -> str:
    """Returns the line of a Spark error that says most: the last Python exception, or else the last one of the JVM."""
    lines = str(error).splitlines()
    causes = [line for line in lines if re.match(r"(: |Caused by: )?[\w.$]+(Error|Exception)\b.*: \S", line)]
    python_causes = [line for line in causes if not re.match(r"(: |Caused by: )?(org|java|scala)\.", line)]
    for candidates in (python_causes, causes, lines):
        if candidates:
            return candidates[-1]
    return type(error).__name__
