"""People, copies, spreadsheets, renamings and kills in any order: no answer is lost or misplaced.

Each answer is a number that is given once, so wherever it turns up, its picture is known. The model
tracks only which answers have reached each copy of the project, and which were knowingly replaced.
`ULDA_SEEDS=500` tries more orders.
"""

import os
import random
import shutil
from dataclasses import dataclass, field
from itertools import count

import pytest
from PIL import Image

from tests.helpers import read_rows, stripes
from tests.record.people import Spreadsheet, add_metadata, labels, swap
from ulda_jax import Project
from ulda_jax.record.files import history_path
from ulda_jax.record.record import Record

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
PICTURES, STEPS = 6, 40


@dataclass(frozen=True)
class Act:
    gives: int  # 0 for a deletion
    replaces: frozenset
    id: str = ""  # of an action in Python. An edit in a spreadsheet may replace less than it could


@dataclass
class Copy:
    """A table with its history, and the programs and the spreadsheet that have it open."""

    table: object
    people: list
    programs: dict = field(default_factory=dict)
    sheet: object = None
    answers: set = field(default_factory=set)  # all that have reached it
    acts: set = field(default_factory=set)
    undone: set = field(default_factory=set)

    def replaced(self, surely=False):
        acts = [act for act in self.acts if act.id or not surely]
        found, more = set(), {x for act in acts if act not in self.undone for x in act.replaces}
        while more:
            found |= more
            more = {x for act in acts if act.gives in more for x in act.replaces} - found
        return found | {act.gives for act in self.undone}

    def learn(self, other):
        self.answers |= other.answers
        self.acts |= other.acts
        self.undone |= other.undone


class Study:
    def __init__(self, root, model, seed):
        self.root, self.model, self.dice, self.log = root, model, random.Random(seed), []
        self.photos, self.numbers, self.renamings = root / "photos", count(1), 0
        self.photos.mkdir()
        self.at = {f"{picture}.png": picture for picture in range(PICTURES)}
        for path, picture in self.at.items():
            Image.fromarray(stripes(picture, 0)).save(self.photos / path)
        self.picture_of, self.author, self.hidden = {}, {}, None
        self.saved_again = set()  # pictures that a table alone cannot follow
        self.unstamped = set()  # answers that a table may bring back, as if they were new
        self.copies = []
        for people in (["ana", "ben"], ["cai"], ["dev"]):
            (root / people[0]).mkdir()
            self.copies.append(Copy(root / people[0] / "labels.csv", people))
            self.label(self.copies[-1], people[0])

    def open(self, copy, person, *others):
        if others or person not in copy.programs:
            project = Project(self.photos, [copy.table, *others], model=self.model, labeller=person)
            copy.programs[person] = project
        (project := copy.programs[person]).rescan()
        project.record.save()
        return project

    def shown(self, project):
        found = {path: {int(label)} for path, label in labels(project).items()}
        disputes = project.disputes().items()
        return found | {path: set(map(int, x.values())) for path, x in disputes if path in self.at}

    def check(self, copy, person):
        project = self.open(copy, person)
        assert not project.record.problem
        shown, rows = self.shown(project), [x for x in read_rows(copy.table) if x["label"]]
        for path, answers in shown.items():
            assert {self.picture_of[answer] for answer in answers} == {self.at[path]}
            assert answers == {int(row["label"]) for row in rows if row["path"] == path}
        kept, placed = {int(row["label"]) for row in rows}, set().union(*shown.values())
        assert copy.answers - copy.replaced() <= kept <= copy.answers
        assert kept & copy.replaced(surely=True) <= self.unstamped
        assert {self.picture_of[answer] for answer in kept - placed} <= self.saved_again | {
            self.hidden
        }

    def new_answer(self, picture, person):
        answer = next(self.numbers)
        self.picture_of[answer], self.author[answer] = picture, person
        return answer

    def label(self, copy, person, lost=False):
        project, path = self.open(copy, person), self.dice.choice(sorted(self.at))
        answer = self.new_answer(self.at[path], person)
        act = Act(answer, frozenset(self.shown(project).get(path, ())), f"{answer:014x}")
        with project.action(act.id):
            project.label({path: f"00{answer}"})
        assert labels(project)[path] == f"00{answer}"
        if not lost:
            copy.answers.add(answer)
            copy.acts.add(act)

    def undo(self, copy, person):
        if acts := sorted((x for x in copy.acts - copy.undone if x.id), key=lambda x: x.id):
            copy.undone.add(act := self.dice.choice(acts))
            self.open(copy, person).undo(action=act.id)

    def restart(self, copy, person):
        copy.programs.pop(person, None)

    def kill(self, copy, person):
        """While the history's line was being written, or after that but before the table."""
        self.open(copy, person)
        history, cut = history_path(copy.table), self.dice.random() < 0.5
        table, size = copy.table.read_bytes(), history.read_bytes().rindex(b"\n") + 1
        self.label(copy, person, lost=cut)
        copy.table.write_bytes(table)
        if cut:
            os.truncate(history, self.dice.randrange(size, history.stat().st_size - 1))
        del copy.programs[person]

    def open_sheet(self, copy, person):
        self.open(copy, person)
        copy.sheet = sheet = Spreadsheet(copy.table)
        sheet.renamings, sheet.typed = self.renamings, set()
        for row in sheet.rows:
            row["was"] = {int(row["label"])} if row["label"] else set()
        if self.dice.random() < 0.5:
            for row in sheet.rows:
                row["label"] = row["label"].lstrip("0")

    def save_sheet(self, copy, person):
        if not copy.sheet:
            return self.open_sheet(copy, person)
        self.open(copy, person)
        sheet, chance = copy.sheet, self.dice.random()
        rows = [row for row in sheet.rows if row.get("was")]
        aside, act = self.dice.random() < 0.15, None
        if chance < 0.45 and rows:
            row = self.dice.choice(rows)
            picture = self.picture_of[min(row["was"])]
            own = {
                x for x in copy.answers if (self.picture_of[x], self.author[x]) == (picture, person)
            }
            act = Act(self.new_answer(picture, person), frozenset(row["was"] | own))
            row["label"], row["was"] = str(act.gives), row["was"] | {act.gives}
        elif chance < 0.6 and len(rows) > 1:
            sheet.rows.remove(row := self.dice.choice(rows))
            act = Act(0, frozenset(row["was"]))
        elif chance < 0.75 and (path := self.dice.choice(sorted(self.at))) not in sheet.typed:
            act = Act(self.new_answer(self.at[path], person), frozenset())
            sheet.rows.append({"path": path, "label": str(act.gives)})
            sheet.typed.add(path)
        elif chance < 0.85 and sheet.renamings == self.renamings:
            if len({row["path"] for row in sheet.rows}) == len(sheet.rows):
                self.unstamped |= {int(row["label"]) for row in sheet.rows if row["label"]}
                sheet.drop("ulda_event")
                copy.sheet = None
        elif chance < 0.95:
            self.dice.shuffle(sheet.rows)
        if act:
            copy.acts.add(act)
            copy.answers |= {act.gives} - {0}
        if aside:
            sheet.save(to=copy.table.with_name(f"labels (conflict {next(self.numbers)}).csv"))
            copy.sheet, copy.programs = None, {}
        else:
            sheet.save()
        self.open(copy, person)

    def receive(self, copy, person):
        other = self.dice.choice([x for x in self.copies if x is not copy])
        self.open(other, other.people[0])
        self.open(copy, person)
        way = self.dice.choice(["table", "replaces", "history", "both", "conflict"])
        self.log.append(f"  {way} from {other.people[0]}")
        if way in ("table", "replaces"):
            copy.answers |= {int(row["label"]) for row in read_rows(other.table) if row["label"]}
        else:
            copy.learn(other)
        given = {"history": [history_path(other.table)], "both": [other.table]}.get(way, [])
        if way == "table":
            given = [shutil.copy(other.table, self.root / "sent.csv")]
        if way == "conflict":
            aside = f"labels.csv.history (conflict {next(self.numbers)}).jsonl"
            history_path(copy.table).rename(copy.table.with_name(aside))
            shutil.copy(history_path(other.table), history_path(copy.table))
        if way in ("replaces", "conflict"):
            shutil.copy(other.table, copy.table)
        self.open(copy, person, *given)

    def change_files(self, copy, person):
        first, second = self.dice.sample(sorted(self.at), 2)
        chance, new, self.renamings = (
            self.dice.random(),
            f"{next(self.numbers)}n.png",
            self.renamings + 1,
        )
        if chance < 0.4:
            swap(self.photos / first, self.photos / second)
            self.at[first], self.at[second] = self.at[second], self.at[first]
        elif chance < 0.6:
            (self.photos / first).rename(self.photos / new)
            self.at[new] = self.at.pop(first)
        elif chance < 0.75:
            add_metadata(self.photos / first, new)
            self.saved_again.add(self.at[first])
        elif self.hidden is None:
            (self.photos / first).rename(self.root / "hidden")
            (self.photos / second).rename(self.photos / first)
            self.hidden, self.at[first] = self.at[first], self.at.pop(second)
        else:
            (self.root / "hidden").rename(self.photos / new)
            self.at[new], self.hidden = self.hidden, None

    def step(self):
        moves = {self.label: 5, self.save_sheet: 6, self.receive: 3, self.change_files: 3}
        moves |= dict.fromkeys([self.undo, self.restart, self.kill, self.open_sheet], 1)
        (move,) = self.dice.choices(list(moves), list(moves.values()))
        copy = self.dice.choice([self.copies[0], *self.copies])
        person = self.dice.choice(copy.people)
        self.log.append(f"{person}: {move.__name__}")
        move(copy, person)
        self.check(copy, self.dice.choice(copy.people))


@pytest.mark.parametrize("seed", range(int(os.environ.get("ULDA_SEEDS", 4))))
@pytest.mark.usefixtures("table")
def test_no_answer_is_lost_or_given_to_another_picture(tmp_path, model, monkeypatch, seed):
    # With so few labels, one picture that is gone could look like the wrong folder.
    monkeypatch.setattr(Record, "_check_images", lambda self: None)
    study = Study(tmp_path, model, seed)
    try:
        for _ in range(STEPS):
            study.step()
        for copy in study.copies:
            copy.programs.clear()
            study.check(copy, copy.people[0])
    finally:
        print(*study.log, sep="\n")
