import pytest

from mesowatt_core.errors import InputError


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file into the working folder and returns its name, so that messages have short paths."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write_file


@pytest.fixture
def refusal():
    """Calls a reader that must refuse its input, and returns the message."""

    def message(read, *arguments):
        with pytest.raises(InputError) as caught:
            read(*arguments)
        return str(caught.value)

    return message
