def test_a_wrong_host_is_logged_in_one_line_that_names_the_setting(client, caplog):
    assert client.get("/login/", headers={"Host": "elsewhere.example"}).status_code == 400

    (line,) = caplog.text.splitlines()
    assert "'elsewhere.example'" in line
    assert "BERTH_ALLOWED_HOSTS" in line
