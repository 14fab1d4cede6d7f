"""An Airflow 3 DAG for `threadsift nightly`. Copy it into Airflow's dags folder.

The Airflow variables `threadsift_command` and `threadsift_conf` name the program and its settings file.

A scheduled or triggered run catches up on all that is new, late comments included. A run of a backfill reads its own
UTC day alone:

    airflow backfill create --dag-id threadsift --from-date 2024-03-01 --to-date 2024-04-01 --max-active-runs 1
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

with DAG(
    "threadsift",
    # With data intervals, a run's logical date is the day before it starts: the last whole day.
    schedule=CronDataIntervalTimetable("15 3 * * *", timezone="UTC"),
    start_date=datetime(2005, 1, 1, tzinfo=UTC),  # No backfill can go further back.
    catchup=False,  # One night makes up for any number of missed ones.
    max_active_runs=1,  # A warehouse has one writer at a time.
):
    BashOperator(
        task_id="nightly",
        bash_command='exec "$PROGRAM" nightly --conf "$CONF" ${DAY:+--day "$DAY"}',
        env={
            "PROGRAM": "{{ var.value.get('threadsift_command', '/opt/threadsift/.venv/bin/threadsift') }}",
            "CONF": "{{ var.value.get('threadsift_conf', '/etc/threadsift.toml') }}",
            # The Trigger form fills in the present as the logical date, so a manual run must not go by it.
            "DAY": "{{ ds if dag_run.run_type == 'backfill' else '' }}",
        },
        append_env=True,
        retries=2,  # A second try repeats only what the first did not commit.
        retry_delay=timedelta(minutes=15),
    )
