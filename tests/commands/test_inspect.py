import subprocess
import sys

from support.samples import ROOT

CASES = ROOT / "tests/cases"


def test_it_shows_the_format_the_mapping_what_is_missing_and_some_rows(command):
    shown = command("inspect", CASES / "tables/cp1252.csv", CASES / "exports/youtube.csv").out
    for expected in (
        *("CSV with commas, WINDOWS-1252", "thread_id   <- video_id", "Left over: like_count", "reports have no links"),
        *("6. Rows: 5. Threads: 2. Duplicates: 1.", "comment 3, 2024-03-14 09:15:00 UTC", "That’s uncalled for"),
    ):
        assert expected in shown


def test_a_bad_file_fails_the_command_after_the_others_are_shown(command):
    outcome = command("inspect", CASES / "exports/disqus.xml", CASES / "exports/twarc.csv", code=1)
    assert "twarc-csv" in outcome.out
    assert "disqus.xml is XML" in outcome.err


def test_no_cell_can_drive_the_terminal(command, tmp_path):
    (tmp_path / "a.csv").write_text("text,author,\x1b[2J\n\x1b[2J,\x1b[2J,1")
    assert "\x1b" not in command("inspect", tmp_path / "a.csv").out


def test_it_needs_no_java():
    arguments = [sys.executable, "-m", "threadsift", "inspect", ROOT / "docs/sample/comments.jsonl"]
    shown = subprocess.check_output(arguments, env={"PATH": "", "JAVA_HOME": "/nowhere"}, cwd=ROOT, text=True)
    assert "Read as: Reddit dump" in shown


def test_it_names_the_records_and_depths_that_it_does_not_read(command, tmp_path):
    notes = '[{"note": "one two three four five six seven"}]'
    (tmp_path / "a.json").write_text(f'{{"text": "a", "depth": 0, "notes": {notes}}}\n{{"text": "b", "depth": 1}}')
    shown = command("inspect", tmp_path / "a.json").out
    assert "notes holds records with texts" in shown
    assert "--sql reply_key=depth --sql 'parent_id=depth::INT - 1'" in shown
