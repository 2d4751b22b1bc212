import pickle

import pytest
from vpatch import settings


def test_the_first_name_that_is_set_wins(monkeypatch):
    monkeypatch.setenv("OLD_NAME", "old")
    assert settings.text("NEW_NAME", "OLD_NAME") == "old"
    monkeypatch.setenv("NEW_NAME", "new")
    assert settings.text("NEW_NAME", "OLD_NAME") == "new"


def test_an_empty_value_is_unset(monkeypatch):
    monkeypatch.setenv("NAME", " ")
    assert settings.text("NAME") is None
    assert settings.integer("NAME", default=7) == 7


@pytest.mark.parametrize(
    ("value", "on"), [("1", True), ("True", True), ("on\r", True), ("0", False), ("NO", False)]
)
def test_a_switch_as_people_type_it(monkeypatch, value, on):
    monkeypatch.setenv("NAME", value)
    assert settings.flag("NAME", default=not on) is on


def test_an_error_names_the_alias_that_was_set_and_survives_a_process_boundary(monkeypatch):
    monkeypatch.setenv("OLD_NAME", "many")
    with pytest.raises(settings.SettingError) as error:
        settings.integer("NEW_NAME", "OLD_NAME", default=1)
    message = str(pickle.loads(pickle.dumps(error.value)))
    assert message == "vllm-patch: OLD_NAME='many': expected a whole number"
