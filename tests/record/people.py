"""What people do to tables and to files, and what they then see."""

import csv

from PIL import Image, PngImagePlugin

from tests.helpers import read_rows

A, B, C, D = (f"kind00/{number}.png" for number in range(4))
E, F = "kind04/0.png", "kind04/1.png"


class Spreadsheet:
    """It saves the table as it was when opened, with its own edits."""

    def __init__(self, path):
        self.path, self.rows = path, read_rows(path)
        self.header = path.read_text("utf-8-sig").splitlines()[0].split(",")

    def row(self, path):
        if all(row["path"] != path for row in self.rows):
            self.rows.append({"path": path})
        return next(row for row in self.rows if row["path"] == path)

    def delete(self, *paths):
        self.rows = [row for row in self.rows if row["path"] not in paths]
        return self

    def drop(self, column):
        self.header.remove(column)
        return self

    def save(self, edits=(), column="label", to=None):
        for path, text in dict(edits).items():
            self.row(path)[column] = text
        with (to or self.path).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self.header, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(self.rows)


def on_disk(table, column="label"):
    return {row["path"]: row[column] for row in read_rows(table) if row[column]}


def labels(project):
    return {entry.name: entry.label for entry in project.answers().entries}


def origins(project):
    return {path: event.origin for path, event in project.answers().events.items()}


def swap(first, second):
    aside = first.rename(first.with_name("aside"))
    second.rename(first)
    aside.rename(second)


def add_metadata(file, text="edited"):
    (info := PngImagePlugin.PngInfo()).add_text("Comment", text)
    with Image.open(file) as image:
        image.copy().save(file, pnginfo=info)
