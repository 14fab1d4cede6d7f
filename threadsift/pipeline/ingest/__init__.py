"""Reads sources into the table `comments`.

Each source goes through these steps, a module for each:

1. `sources` asks the source to plan its units. An input is a file, a table or what a service sent, and a unit is the
   piece of an input that one task reads.
2. `inputs` passes over the units that `records` knows to be stored, and drives the next two steps for the others.
3. `staging` reads each unit into Parquet files that no table lists yet. Such files are "staged".
4. `storing` merges the staged rows with the stored ones, and commits. Its docstring gives the order of the commits.

`naming` chooses the source name of a user's table. `corrections` takes out the rows that an input gave when it was read
with the wrong options. `repeated_ids` finds the days that need no merge, and `unmerged_days` prepares their files.
"""
