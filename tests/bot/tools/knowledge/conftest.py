import pytest


@pytest.fixture
def write(tmp_path):
    """A function that saves files, by name, in a folder, and returns that folder."""

    def write(files, folder="docs"):
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / folder

    return write
