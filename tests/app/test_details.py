"""Details as people type and paste them, in a browser that speaks English."""

from tests.app.driving import Person
from tests.laboratory.made_up import checked_sample, sample_called


def typed(lab, name):
    return sample_called(lab, name).record.details


def test_a_date_is_saved_as_it_was_meant_or_not_at_all(person, lab):
    person.go("details")
    for text in ("13.05.2026", "13.5.26"):
        assert person.type("date of H-2", text) == "Saved."
        assert (
            person.field("date of H-2").input_value() == typed(lab, "H-2")["date"] == "2026-05-13"
        )
    for text, cause in (("31.02.2026", "is no date"), ("05/06/2026", "may be 6 May or 5 June")):
        assert person.type("date of H-2", text) == "Not saved."
        assert cause in person.text("#unsaved")
        assert person.field("date of H-2").input_value() == text
    person.looks()
    assert typed(lab, "H-2") == {"date": "2026-05-13"}
    assert person.type("date of H-2", "") == "Saved."
    person.use("Laboratory")
    person.type("You mean by", "5")
    person.use("Details")
    person.type("date of H-2", "05/06/2026")
    assert typed(lab, "H-2") == {"date": "2026-06-05"}


def test_a_row_and_a_column_with_dates_are_pasted(person, lab):
    person.go("details")
    assert person.paste("date of H-2", '13.05.2026\t"Meier\n""Bio"""\t10,5\r\n') == "Saved."
    assert typed(lab, "H-2") == {
        "date": "2026-05-13",
        "client": 'Meier "Bio"',
        "weight (g)": "10,5",
    }
    person.go("details")
    assert person.paste("date of H-2", "05/06/2026\r\n13/06/2026\r\n") == "Saved."
    assert [typed(lab, name)["date"] for name in ("H-2", "H-10")] == ["2026-06-05", "2026-06-13"]
    person.go("details")
    person.paste("client of H-10", "one\ntoo many")
    assert "do not fit" in person.text(".refusal")
    assert "client" not in typed(lab, "H-10")


def test_saved_is_never_said_over_a_value_that_was_not(person, lab):
    person.go(f"sample?id={checked_sample(lab, 'H-1', [9]).id}")
    assert person.type("weight (g) of H-1", "ten") == "Not saved."
    assert person.type("client of H-1", "Meier") == "Not saved."
    assert "not saved" in person.refused("Issue the report")
    assert person.type("weight (g) of H-1", "10") == "Saved."

    person.tab.route("**/cells", lambda route: route.abort(), times=1)
    assert person.type("note of H-1", "lost on the way") == "Not saved."
    assert person.type("client of H-1", "Maier") == "Saved."
    assert typed(lab, "H-1") == {"weight (g)": "10", "client": "Maier", "note": "lost on the way"}


def test_two_tabs_type_into_one_sample(browser, person, lab):
    second = Person(browser, person.app)
    for each in (person, second):
        each.go("details")
    person.type("client of H-2", "Meier")
    second.type("note of H-2", "dark")
    assert typed(lab, "H-2") == {"client": "Meier", "note": "dark"}
