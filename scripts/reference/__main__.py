"""Write the generated pages of docs/reference. `make docs` runs this."""

from scripts.reference.pages import pages

for path, text in pages().items():
    path.write_text(text, "utf-8")
