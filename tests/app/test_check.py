def test_a_bundle_that_would_stop_a_scoring_worker_is_named(offkilter):
    config = {"broker": "embedded", "rules": [{"scorers": {"lstm": {"bundle": "bundles/pump"}}}]}
    result = offkilter.run("check", config=config, check=False)
    assert result.returncode == 1 and "bundles/pump" in result.stderr
    assert offkilter.run("check", "--roles", "alert", config=config).stderr == ""
