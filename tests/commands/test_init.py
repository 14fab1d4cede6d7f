def test_a_new_folder_runs_a_night_at_once_and_is_never_overwritten(cli, tmp_path):
    folder = tmp_path / "my project"
    cli("init", folder)
    conf = "--conf", folder / "threadsift.toml"
    assert "58 stored" in cli("nightly", *conf).out
    assert (folder / "warehouse/scores").is_dir()
    assert cli("queue", *conf).out.startswith("1. ")
    assert "threadsift.toml already exists" in cli("init", folder, code=2).err
