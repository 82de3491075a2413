"""The four rules that a reading of DATA or of a sheet must pass. Readers say what they found; the rules judge it.

1. No evidence is left over: `check_nothing_is_left_over`, by `could_contradict`, `doubts_of_folders` and
   `leads_to_labels`. Nor is a column: `check_marks_are_read`, by `marks_among`. Nor is a level of folders:
   `check_top_folders_are_classes`.
2. A row means one photo: `one_photo_each`.
3. One column is the label: `label_column`.
4. A sheet's rows are classes: `check_rows_are_classes`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from operator import and_
from pathlib import Path
from typing import NamedTuple

from zsl.data.choices import FOR_FOLDERS, Doubt, Remedy
from zsl.data.codes import are_codes
from zsl.data.folders import is_tools, part_of
from zsl.data.locating import Fits, in_folders, shared
from zsl.data.sheets.naming import BINOMIAL, CODE, most, title_key
from zsl.names import listing, name_key

MANY, MANY_SHARE, ALWAYS_MANY = 3, 0.2, 100  # photos that a file names
MIN_SHARE_SETTLED = 0.8
MAX_SHARE_OF_NAMES = 0.8  # distinct names to rows, below which names repeat
MAX_REMEDIES = 12
MIN_ROWS_PER_PHRASE = 3  # from which phrases recur as classes do, and unlike captions
FLAGS, TICKS = {"", "0", "1", "0.0", "1.0"}, {"1", "1.0", "true", "yes", "x"}
DENIALS = {"0", "0.0", "-1", "-1.0", "false", "no", "absent"}
MAX_PARTS = 8  # values in a column that divides photos into training and test

# These patterns match a `title_key`. The titles of labels are in the order of their likelihood.
LABEL_TITLES = ["label", "labels", "class", "class name", "classname", "label name", "category", "species", "breed"]
LABEL_TITLES += ["target", "choice", "choices", "category name", "class id", "category id", "label id"]
LABEL_TITLE = re.compile(r"(.+ )?(labels?|class|category|species|breed)( ?(name|id|code|index))?|target|choices?")
KIND_TITLE = re.compile(
    r"((scientific|common|latin|product) ?)?name|type|kind|variety|colou?r|diagnosis|taxon|animal|bird|plant|product|"
    r"klasse|classe?|clase|especie|espèce|art"
)
GROUP_TITLE = re.compile(
    r"((camera|trap|study) ?)?(group|seq|sequence|event|site|location|deployment)s?[ -]?(id|name|code)?"
)
SPLIT_TITLES = ("split", "set", "subset", "data set", "dataset", "partition")
PART_TITLE = re.compile(r"((is|in|for) )?((?P<train>train(ing)?)|test(ing)?|hold ?out)( (image|photo|set))?")
PRESENCE_TITLE = re.compile(
    r"((is|labels?|class|species) )?(conf(idence)?|score|prob(ability)?|presen(t|ce)|positive|occurrence status|"
    r"(?P<absent>absen(t|ce)|negative))"
)
VERSION_FOLDER = re.compile(
    r"(colou?r(ed)?|gr[ae]y( ?scale)?|rgb|infrared|thermal|depth|raw|originals?|segmented|masked|cropped|resized|"
    r"augmented|(pre|un)?processed)( (images?|photos?|data ?set|data))?"
)
CAPTION_TITLE = re.compile(r"text|captions?|alt|prompt")
NOTES_TITLE = re.compile(r"(note|comment|remark|description)s?")
ABOUT_THE_FILE = re.compile(
    rf"{CAPTION_TITLE.pattern}|licen[cs]e.*|author|annotator|photographer|credits?|copyright|rights.*|attribution|"
    r"source|(image |file )?(width|height|size|format)|.*bytes|(k ?)?fold"
)
COUNT_TITLE = re.compile(
    r"(.+ )?(count|quantity|age|year|month|day|hour|frame|position|[xy] ?(min|max|\d)?)|(n|num|number|frame|seq)( .+)?"
)
NAMES_TITLE = re.compile(
    r"((class|common|vernacular|english|scientific|sci|latin|species|taxon|product|label) ?)?name|class|label|species|"
    r"taxon|title|art(name)?|espèce|especie|soort|nom(bre)?|naam"
)
DATE = re.compile(r"\d{4}[-:/]\d\d|\d\d?[./]\d\d?[./]\d\d|\d\d?:\d\d|(\d\d?[ -]\w{3,9}|\w{3,9} \d\d?,)[ -]\d{4}")
PROSE = re.compile(rf"(\S+\s+){{6}}|.+\s.+\s.+[.!?]$|{DATE.pattern}|\w+://")  # or a date or link
MEASURE_OR_HASH = re.compile(r"-?\d*[.,]\d+|[\da-f]{32,}")
NO_NAME = re.compile(rf"{DATE.pattern}|\w+://|[-\d.,]{{2,}}$")
NO_WORD = re.compile(r"[-+−]?[\d.,]+(e[-+]?\d+)?|true|false|yes|no|nan?|n/a|null|none", re.IGNORECASE)


class Column(NamedTuple):
    """A column that could be the label, or the columns of 0 and 1 that together could."""

    titles: tuple[str, ...]
    cells: Sequence[str]
    by_form: bool | None = None  # whether it is titled as labels are, where the file's form says more than its title

    @property
    def key(self) -> str:
        """The title's key, or "" for several columns."""
        return "" if self.titles[1:] else title_key(self.titles[0]).removesuffix(" choices") or self.titles[0]

    @property
    def is_titled(self) -> bool:
        """Whether its title or its form says that it holds labels."""
        if self.by_form is not None:
            return self.by_form
        return not self.key or any(each.fullmatch(self.key) for each in (LABEL_TITLE, KIND_TITLE))

    @property
    def has_other_role(self) -> bool:
        """Whether it is titled as a split, a group, or something about the file."""
        return self.key in SPLIT_TITLES or any(each.fullmatch(self.key) for each in (GROUP_TITLE, ABOUT_THE_FILE))

    def remedy(self) -> Remedy:
        values = listing((cell[:40] for cell, _ in Counter(filter(None, self.cells)).most_common()), 4)
        where = f"{listing(self.titles)} ({values})" if self.key else f"the columns {listing(self.titles)}"
        return Remedy(f"the labels are in {where}", tuple(f"{title}=label" for title in self.titles))


class Mark(NamedTuple):
    """A column that keeps some rows from training: those for testing, or those that deny their label."""

    title: str
    role: str  # "split" or "present"
    rows: list[bool]

    def remedy(self) -> Remedy:
        what = "which photos are for testing" if self.role == "split" else "whether a row's label holds"
        return Remedy(f'"{self.title}" says {what}', (f"{self.title}={self.role}",))


class LeftOver(NamedTuple):
    place: str
    n_named: int  # photos
    remedies: list[Remedy]
    why: str = ""  # it cannot be read
    shows_folders_wrong: bool = False


def names_many(n_named: int, n_photo: int) -> bool:
    return n_named >= min(ALWAYS_MANY, max(MANY_SHARE * n_photo, min(MANY, n_photo)), n_photo) > 0


def could_contradict(
    columns: Sequence[Column], labels: Sequence[str], others: Mapping[str, Sequence[str]], are_folders: bool
) -> bool:
    """Rule 1: whether a table may say anything of its photos' classes that their `labels`, by row, do not.

    `columns` are its possible labels. Among the `others` may be a key to a further table, which has the classes.
    """
    if any(column.is_titled and _names_alike(column.cells, labels) for column in columns):
        return False
    agreeing = [column for column in columns if _agrees(column.cells, labels, are_folders)]
    if agreeing and agreeing[0] is columns[0] and columns[0].is_titled:
        return False
    return len(agreeing) < len(columns) or (not agreeing and any(map(_is_key, others, others.values())))


def doubts_of_folders(columns: Mapping[str, Sequence[str]], folders: Sequence[str], has_places: bool) -> list[Column]:
    """Rule 1: return the columns that give no labels now, yet show that the `folders`, by row, may be no classes.

    Those are still to be filled in, or have recurring phrases. If the table `has_places`, which is a column for the
    folders, a single word for all photos is a sign too.
    """
    found = []
    for title, cells in columns.items() if any(folders) else ():
        column, values = Column((title,), cells), set(cells) - {""}
        is_caption = CAPTION_TITLE.fullmatch(column.key)  # But captions of a word or two may be names.
        is_other = most(len(cell.split()) > 2 for cell in values) if is_caption else column.has_other_role
        if is_other or most(map(NO_NAME.match, values)):
            continue
        if len(values) > 1:
            is_sign = MIN_ROWS_PER_PHRASE * len(values) <= len(cells) and cuts_across(column, folders)
        else:
            is_open = column.is_titled or not all(cells) or (has_places and not NO_WORD.fullmatch(cells[0]))
            is_sign = is_open and not (is_caption or NOTES_TITLE.fullmatch(column.key) or _names_alike(cells, folders))
        found += [column] * bool(is_sign)
    return sorted(found, key=lambda column: not column.is_titled)


def leads_to_labels(groups: Sequence[str], text: str) -> bool:
    """Rule 1: whether another table, as `text`, has a column of labels and rows for the photos' `groups`."""
    header, *rows = ({name_key(cell) for cell in re.split(r'[,;\t"]', line)} for line in text.split("\n"))
    return not header.isdisjoint(LABEL_TITLES) and most(
        map(set().union(*rows).__contains__, map(name_key, set(groups)))
    )


def cuts_across(column: Column, folders: Sequence[str]) -> bool:
    """Return whether the folders mix the column's classes and share them, as the folders of cameras do."""
    pairs = _pairs(column.cells, folders)
    classes, places = ({pair[side] for pair in pairs} for side in (0, 1))
    return classes.isdisjoint(places) and len(pairs) > max(len(classes), len(places))


def check_nothing_is_left_over(left: Sequence[LeftOver], n_photo: int, reading: str, keep: Sequence[Remedy]) -> None:
    """Rule 1. `reading` says where the labels came from, and `keep` is how to have them so."""
    if not left:
        return
    first, *others = left
    also = f" So do {listing(each.place for each in others)}." if others else ""
    remedies = list(dict.fromkeys(remedy for each in left for remedy in each.remedies if remedy not in keep))
    how = f" {first.why or 'If it holds labels, write them as a table of file_name and label.'}"
    raise Doubt(
        f"{first.place} names {min(first.n_named, n_photo):,} of the {n_photo:,} photos, but {reading}.{also}"
        + how * (not first.remedies),
        [*remedies[:MAX_REMEDIES], *(each._replace(is_usual=True) for each in keep)],
        is_plainly_wrong=any(each.shows_folders_wrong for each in left),
    )


def marked_rows(title: str, cells: Sequence[str], role: str) -> list[bool]:
    """Return the rows that a column keeps for testing, with the role "split", or else those that deny their label.

    A title such as "is_train" or "absent" turns the meaning of yes and no around.
    """
    key, words = title_key(title), {cell: cell.lower() for cell in set(cells)}
    if role == "present":
        denials = TICKS | {"absent"} if (match := PRESENCE_TITLE.fullmatch(key)) and match["absent"] else DENIALS
        marked = {cell for cell, word in words.items() if word in denials}
    else:
        flags = (DENIALS if match["train"] else TICKS) if (match := PART_TITLE.fullmatch(key)) else set()
        marked = {cell for cell, word in words.items() if word in flags or part_of(title_key(cell)) == "test"}
    return [cell in marked for cell in cells]


def marks_among(columns: Mapping[str, Sequence[str]]) -> list[Mark]:
    """Rule 1: return the columns whose titles or cells show that they may keep some rows from training."""
    found = []
    for title, cells in columns.items():
        key, values = title_key(title), {cell.lower(): cell for cell in set(cells) - {""}}
        are_flags = values.keys() <= TICKS | DENIALS | {"present"}
        if PRESENCE_TITLE.fullmatch(key) and (are_flags or all(re.fullmatch(r"[01](\.\d+)?", v) for v in values)):
            found.append(Mark(title, "present", marked_rows(title, cells, "present")))
        elif len(values) <= MAX_PARTS:
            parts = [part_of(title_key(cell)) for cell in values.values()]
            mark = Mark(title, "split", marked_rows(title, cells, "split"))
            # A note that says "test" beside a few photos is no split.
            is_split = most(parts) and ("train" in parts or names_many(sum(mark.rows), len(cells)))
            found += [mark] * bool(not all(mark.rows) and (is_split or (are_flags and PART_TITLE.fullmatch(key))))
    return [mark for mark in found if any(mark.rows)]


def check_marks_are_read(place: str, marks: Sequence[Mark], in_use: Mapping[str, Sequence[bool]]) -> None:
    """Rule 1. `in_use` has, by role, the rows that are trained on ("split") and those that give a label ("present")."""
    problems = {
        "split": 'the column "{}" keeps {:,} of the rows for testing, but their photos would be trained on',
        "present": 'the column "{}" denies the label in {:,} of the rows, but their photos would get that label',
    }
    if found := [(mark, n_row) for mark in marks if (n_row := sum(map(and_, mark.rows, in_use[mark.role])))]:
        remedies, titles = [mark.remedy() for mark, _ in found], [mark.title for mark, _ in found]
        read = Remedy(", and ".join(each.when for each in remedies), tuple(each.data_column[0] for each in remedies))
        unread = Remedy(f"zsl need not read {listing(titles)}", tuple(f"{t}=ignored" for t in titles), is_usual=True)
        problem = "; ".join(problems[mark.role].format(mark.title, n_row) for mark, n_row in found)
        raise Doubt(f"{place}: {problem}.", [read, unread])


def check_top_folders_are_classes(place: Path, photos: Iterable[tuple[str, str]], below: Sequence[Remedy]) -> list[str]:
    """Rule 1, for photos as their ids and top folders. `below` is how to take the classes from further down.

    Where the same folders recur in the top folders, either level may be the classes. zsl stops if the top folders are
    versions of one set of photos. Otherwise it returns a warning, since each class may have a folder for each site.
    """
    stems = defaultdict[str, set[tuple[str, str]]](set)  # by top folder: each photo's inner folder and stem
    inner_of = cache(_inner_folder)
    for id, top in photos:
        folder, _, name = id.rpartition("/")
        stems[top].add((inner_of(folder, top), name.rpartition(".")[0]))
    n_tops = Counter(inner for own in stems.values() for inner in {inner for inner, _ in own} - {""})
    recurring = sorted(inner for inner, count in n_tops.items() if count > 1)
    if len(recurring) < 2 or not most(n_tops[inner] > 1 for own in stems.values() for inner, _ in own):
        return []
    # Cameras number the photos of each folder alike, so only a name that is unique in its top folder shows a copy.
    unique = Counter(photo for own in stems.values() for photo in _with_unique_stems(own))
    are_copies = any(most(unique[photo] > 1 for photo in own) for own in stems.values())
    problem = f"{place}: the folders {listing(recurring, 3)} recur in {listing(sorted(stems), 3)}"
    by_sheet = "To take those inner folders as the classes throughout, name them in a sheet: `--attributes SHEET`."
    if are_copies or most(VERSION_FOLDER.fullmatch(name_key(top)) for top in stems):
        problem += ", which seem to be versions of the same photos, and no classes."
        raise Doubt(f"{problem} {by_sheet}", [*below, FOR_FOLDERS], is_plainly_wrong=True, data=place)
    if len({re.sub(r"[\d\W_]+", "", inner) for inner in recurring}) == 1:  # Sequences and days are numbered.
        return []
    return [f"{problem}, which are taken as the classes. {by_sheet} Or confirm the top ones: `--labels-from folders`."]


def _inner_folder(folder: str, top: str) -> str:
    """Return the first folder below the top one that could be a class, or ""."""
    parts = folder.split("/")
    return next((name for name in parts[parts.index(top) + 1 :] if not (part_of(name) or is_tools(name))), "")


def _with_unique_stems(photos: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    counts = Counter(stem for _, stem in photos)
    return [(inner, stem) for inner, stem in photos if inner and counts[stem] == 1]


def count_named(fits: Fits) -> int:
    """Return how many photos the rows would mean if each meant another."""
    return min(sum(map(bool, fits)), len({photo for photos in shared(fits).values() for photo in photos}))


def one_photo_each(fits: Fits, columns: Mapping[str, Sequence[str]]) -> tuple[Fits, list[str]]:
    """Rule 2: return each row's photos once other columns have settled which is meant, and those columns' titles.

    `fits` has the photos that each row's name fits.
    """
    used: list[str] = []
    at_best = count_named(fits)
    settled = fits
    while (n_settled := _n_settled(settled)) < at_best:
        tried = {title: _narrowed(settled, title, cells) for title, cells in columns.items() if title not in used}
        scores = {title: _n_settled(each) for title, each in tried.items()}
        sizes = {title: sum(map(len, each)) for title, each in tried.items()}
        # Where folders lie within folders, the first column may settle no row by itself, but it loses none.
        useful = [
            title
            for title, each in tried.items()
            if scores[title] > n_settled
            or (sizes[title] < sum(map(len, settled)) and sum(map(bool, each)) == sum(map(bool, settled)))
        ]
        if not useful:
            break
        best = max(useful, key=lambda title: (scores[title], not is_label_title(title)))
        if any(scores[title] == scores[best] >= at_best and tried[title] != tried[best] for title in useful):
            break  # Two columns name the folders, and differ.
        settled = tried[best]
        used.append(best)
    return (settled, used) if _n_settled(settled) >= MIN_SHARE_SETTLED * at_best else (fits, [])


def several_photos(place: str, name: str, photos: Sequence[Path], remedies: Sequence[Remedy] = ()) -> Doubt:
    """Rule 2: return the refusal of a name that nothing has settled."""
    return Doubt(
        f'{place}: "{name}" fits {len(photos)} photos: {listing(map(str, photos), 3)}. Write each photo\'s folder '
        "before its name or, in a table, in a column of its own.",
        remedies,
        is_plainly_wrong=True,
    )


def possible_labels(columns: Mapping[str, Sequence[str]]) -> list[Column]:
    """Rule 3: return the columns that could be the label by their titles or their cells, the likeliest first."""
    flagged = _one_hot(columns)
    found = [flagged] if flagged else []
    for title, cells in columns.items():
        column, values = Column((title,), cells), set(cells) - {""}
        if not values or (flagged and flagged.is_titled and title in flagged.titles):
            continue
        are_names = not most(PROSE.match(cell) and cell[0] not in "[{" for cell in values)
        repeats = 1 < len(set(map(name_key, values))) < sum(map(bool, cells))
        if column.key in LABEL_TITLES or (are_names and (column.is_titled or (repeats and not column.has_other_role))):
            found.append(column)
    ranks = {title: rank for rank, title in enumerate(LABEL_TITLES)}
    return sorted(found, key=lambda column: (not column.is_titled, ranks.get(column.key, len(ranks))))


def rival_labels(columns: Sequence[Column]) -> list[Column]:
    """Rule 3: return the likeliest of the possible labels, and those that divide the photos differently.

    "label" is zsl's own title, so only a title as plain rivals it. Measures and flags need a title to be rivals.
    """
    first, *others = columns
    if first.key == "label":
        others = [each for each in others if LABEL_TITLE.fullmatch(each.key)]
    others = [each for each in others if each.is_titled or _has_classes(each)]
    return [first, *(each for each in others if not _divide_alike(first.cells, each.cells))]


def label_column(place: str, columns: Sequence[Column], offered: Sequence[Remedy] = ()) -> Column | None:
    """Rule 3: return the one of the possible labels that is the label, or None if no title says so.

    A refusal has the remedies that are `offered`, or else one for each column.
    """
    if not (columns and columns[0].is_titled):
        return None
    if len(rivals := rival_labels(columns)) > 1:
        titles = listing((title for column in rivals for title in column.titles), MAX_REMEDIES)
        raise Doubt(
            f"{place}: each of the columns {titles} could be the label, and they divide the photos differently.",
            offered or [column.remedy() for column in columns[:MAX_REMEDIES]],
        )
    return columns[0]


def check_rows_are_classes(place: str, title: str, names: Collection[str], columns: Mapping[str, list[str]]) -> None:
    """Rule 4. zsl took the column `title` for the classes' `names`; `columns` has the filled cells of the others."""
    are_dates, key = most(map(DATE.match, names)), title_key(title)
    is_opaque = bool(are_dates or CODE.search(key) or are_codes(names) or most("://" in name for name in names))
    has_id = any(CODE.search(title_key(each)) and len(set(cells)) == len(names) for each, cells in columns.items())
    if not is_opaque and (NAMES_TITLE.fullmatch(key) or is_label_title(title)):
        return
    named = {
        each: cells
        for each, cells in columns.items()
        if NAMES_TITLE.fullmatch(title_key(each)) or (" " in "".join(cells) and most(map(BINOMIAL.fullmatch, cells)))
    }
    counts = {each: len(set(map(name_key, cells))) for each, cells in named.items()}
    best = max(counts, key=counts.__getitem__, default="")
    keep = [Remedy(f'each row is a class, named by "{title}"', column=(f"{title}=class",))] * bool(title)
    if best and not counts[best]:
        problem = f'the column of names, "{best}", is empty, and "{title}" would give the classes. Fill in the names.'
    elif best and (is_opaque or has_id) and counts[best] <= MAX_SHARE_OF_NAMES * len(named[best]):
        name, count = Counter(named[best]).most_common(1)[0]
        problem = (
            f'only "{title}" tells the rows apart, while "{best}" repeats ("{name}" has {count} rows). So they are '
            "observations, and a sheet has one row for each class. Keep one row for each, or list the names alone. If "
            "the rows name photos, give this table as DATA."
        )
    elif are_dates:
        problem = f'the dates in "{title}" would be the classes. Give each class one row, with its name.'
        keep = [Remedy(f'the classes are in "{best}"', column=(f"{best}=class",))] * bool(best) + keep
    else:
        return
    raise Doubt(f"{place}: {problem}", keep, is_plainly_wrong=True)


def _divide_alike(first: Iterable[str], second: Iterable[str]) -> bool:
    pairs = {(name_key(a), name_key(b)) for a, b in set(zip(first, second, strict=True))}
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def _has_classes(column: Column) -> bool:
    """Return whether the cells are words, or number some classes from 0 or 1, though a few may have no photo."""
    values = set(column.cells) - {""}
    if not most(map(NO_WORD.fullmatch, values)):
        return True
    numbers = [int(match[1]) for cell in values if (match := re.fullmatch(r"(-1|\d{1,6})(\.0)?", cell))]
    are_codes = len(numbers) == len(values) and min(numbers) <= 1 and max(numbers) < 2 * len(numbers)
    return are_codes and not COUNT_TITLE.fullmatch(column.key)


def _pairs(cells: Sequence[str], labels: Sequence[str]) -> set[tuple[str, str]]:
    """Return the keys of the filled cells, each with those of its rows' labels."""
    return {(name_key(cell), name_key(label)) for cell, label in set(zip(cells, labels, strict=True)) if cell}


def _names_alike(cells: Sequence[str], labels: Sequence[str]) -> bool:
    return any(cells) and all(cell == label for cell, label in _pairs(cells, labels))


def _agrees(cells: Sequence[str], labels: Sequence[str], are_folders: bool) -> bool:
    """Where the cells use the labels' own names, they must use them for the same photos.

    Each camera may have seen one species, so words agree with folders only if they are much the same words.
    """
    pairs = _pairs(cells, labels)
    names = {label for _, label in pairs}
    if any(cell in names for cell, _ in pairs):
        return _names_alike(cells, labels)
    are_akin = (a in b or b in a or NO_WORD.fullmatch(a) or re.fullmatch(r"n?\d+", b) for a, b in pairs)
    is_alike = len(names - {""}) == len(names) > 1 and _divide_alike(*zip(*pairs, strict=True))
    return is_alike and (not are_folders or most(are_akin))


def _is_key(title: str, cells: Sequence[str]) -> bool:
    is_other = ABOUT_THE_FILE.fullmatch(title_key(title)) or most(map(MEASURE_OR_HASH.fullmatch, cells))
    return len(set(cells)) == len(cells) and not is_other and not most(" " in c or PROSE.match(c) for c in cells)


def is_label_title(title: str) -> bool:
    return Column((title,), ()).is_titled


def _narrowed(fits: Fits, title: str, cells: Sequence[str]) -> Fits:
    """A label may differ from its photo's folder, so a column of labels only chooses among several photos."""
    spared, narrowed = is_label_title(title), in_folders(fits, cells)
    return [own if spared and len(own) == 1 else fewer for own, fewer in zip(fits, narrowed, strict=True)]


def _n_settled(fits: Fits) -> int:
    """Count the photos that one row means, and that is all that the row can mean."""
    return sum(count == 1 for count in Counter(photos[0] for photos in fits if len(photos) == 1).values())


def _one_hot(columns: Mapping[str, Sequence[str]]) -> Column | None:
    """Return the columns of 0 and 1 as one, if they mark a class for most rows. Other ticks are only offered."""
    for marks in (FLAGS, FLAGS | TICKS | {"false", "no"}):
        flags = {
            title: cells
            for title, cells in columns.items()
            if any(cells) and set(map(str.lower, set(cells))) <= marks and title_key(title) not in LABEL_TITLES
        }
        cells = marked_classes(flags) if len(flags) > 1 else []
        if most(cell and (len(flags) == len(columns) or cell in flags) for cell in cells):
            return Column(tuple(flags), cells, marks == FLAGS)
    return None


def marked_classes(flags: Mapping[str, Sequence[str]]) -> list[str]:
    """Return, for each row, the title of the column that has a 1. Several titles are written as a list."""
    marked = defaultdict[int, list[str]](list)
    for title, cells in flags.items():
        for row, cell in enumerate(cells):
            if cell.lower() in TICKS:
                marked[row].append(title)
    rows = range(len(next(iter(flags.values()))))
    return [repr(marked[row]) if len(marked[row]) > 1 else "".join(marked[row]) for row in rows]
