from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import zsl
from tests.helpers import read_store, write_csv, write_paints
from zsl.data.readers import text_table
from zsl.options import TEXT_BACKBONE

TOPICS = {
    "food/drink": ["The soup needs salt", "Bake the bread for an hour", "Fry onions, garlic, and\npeppers"],
    "sport": ["He scored in extra time", 'The "keeper" saved a penalty', "She won the tennis final"],
    "weather": ["Heavy rain is due; stay in", "Snow fell all night", "A hot and sunny afternoon"],
}
ROWS = [["text", "label"], *([text, label] for label, each in TOPICS.items() for text in each)]


def test_texts_go_through_the_store_and_the_commands(sentence_model):
    model = zsl.train(write_csv("notes.csv", ROWS))
    ask = write_csv("ask.csv", [["text"], ["Thunder, lightning and a storm"], ["The striker's goal"], ["Boil pasta"]])
    assert model.classify(ask, top=1)["class_name"].to_pylist() == ["weather", "sport", "food/drink"]
    assert len(model.embed(ask)) == 3

    more = write_csv("more.csv", [ROWS[0], ["She plays the violin", "music"], ["A piano concerto", "music"]])
    song = write_csv("song.csv", [["text"], ["The orchestra tuned its cellos"]])
    assert model.add(photos=more).classify(song)["class_name"][0].as_py() == "music"

    write_csv("notes.csv", [ROWS[0], ["Fog on the hills", "weather"], *ROWS[1:]])
    again = zsl.extract("notes.csv")
    assert (again["extracted"], again["reused"]) == (1, 9)

    from transformers import AutoModel, AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(sentence_model.folder)("Snow fell all night", return_tensors="pt")
    alone = AutoModel.from_pretrained(sentence_model.folder)(**tokens).last_hidden_state[0].mean(0).detach().numpy()
    np.testing.assert_allclose(read_store(again["store"])["9"], alone / np.linalg.norm(alone), atol=1e-5)


def test_a_backbone_of_the_wrong_kind_is_refused(sentence_model, tiny_backbone, tmp_path):
    write_paints(tmp_path)
    for data, backbone in (("photos", TEXT_BACKBONE), (write_csv("notes.csv", ROWS), tiny_backbone)):
        with pytest.raises(zsl.ZslError, match="does not read"):
            zsl.extract(data, backbone=backbone)


def test_tables_as_people_save_them():
    clean = text_table.read(write_csv("clean.csv", ROWS), labelled=True)
    untidy = [["My notes"], [], ["Label", "TEXT "], *(row[::-1] for row in ROWS[1:]), ["", ""]]
    pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_parquet("notes.parquet")
    workbook = openpyxl.Workbook()
    for row in untidy:
        workbook.active.append(row)
    workbook.save("notes.xlsx")
    files = [write_csv("a.csv", untidy, "utf-8-sig", delimiter=";"), write_csv("a.tsv", ROWS, delimiter="\t")]
    for file in (*files, Path("notes.parquet"), Path("notes.xlsx")):
        assert text_table.read(file, labelled=True) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nHello, world,a\n", "row 2 has more cells than the header"),
        ('text,label\n"Hello,a\nBye,b\n', "Check the quotation marks"),
        ("text,label\n,a\n", "row 2: the text is empty"),
        ("id,text,label\n1,x,a\n1,y,b\n", 'row 3: the id "1" occurs twice'),
        ("class,size\nHawk,3\n", "A sheet goes after `attributes`"),
    ],
)
def test_a_faulty_table_is_named(content, message):
    Path("bad.csv").write_text(content)
    with pytest.raises(zsl.ZslError, match=message):
        zsl.check("bad.csv")


def test_quotation_marks_in_a_plain_tsv_are_text():
    lines = ['"Great" phone', '"Never again', 'It is 5"']
    for some in (lines, lines[1:]):
        Path("plain.tsv").write_text("text\tlabel\n" + "".join(f"{line}\ta\n" for line in some))
        assert list(text_table.read(Path("plain.tsv"), labelled=True).by_id.values()) == some
