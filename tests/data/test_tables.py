import numpy as np
import pandas as pd
import pytest

from terraflow import UserError
from terraflow.data.sources.image import Selection
from terraflow.data.tables.rows import Rows
from terraflow.data.tables.table import Table
from terraflow.settings import read_settings


def clean(seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"id": np.repeat([3, 10, 7], 3), "date": pd.to_datetime(["2021-03-04", "2021-05-17", "2021-11-02"] * 3)}
    )
    frame["S2L2A.B04"], frame["S2L2A.B08"] = random.integers(200, 700, 9), random.integers(1000, 4000, 9)
    frame["weather.rain"] = np.where(np.arange(9) == 4, np.nan, random.integers(0, 3000, 9) / 100)
    return frame


def content(source, **config):
    """Each clear value by sample, day, modality and band."""
    settings = read_settings(config)
    table = Table(source, Selection(description=settings.data), settings.table)
    rows = Rows.joined(list(table))
    return {
        (key, str(day)[:10], name, band): pytest.approx(value, rel=1e-6)
        for name, bands in table.bands.items()
        for band, values in zip(bands, rows.values[name], strict=True)
        for key, day, value in zip(rows.keys["id"], rows.keys["date"], values.tolist(), strict=True)
        if not np.isnan(value)
    }


def expected(frame):
    melted = frame.melt(["id", "date"]).dropna()
    return {(key, str(day)[:10], *name.split(".")): value for key, day, name, value in melted.to_numpy()}


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def wide(frame, name):
    table = frame.pivot(index="id", columns="date")
    return table.set_axis([name.format(band=band, day=day) for band, day in table.columns], axis=1).to_csv()


SPELLINGS = {
    "plain": csv,
    "semicolons and decimal commas": lambda frame: csv(frame, sep=";", decimal=","),
    "quoted decimal commas": lambda frame: csv(frame, decimal=","),
    "tabs, a BOM and CRLF": lambda frame: "\ufeff" + csv(frame, sep="\t", lineterminator="\r\n"),
    "letter case": lambda frame: csv(frame.set_axis(["ID", " Date", "s2l2a.b4", "S2L2A.nir", "weather.rain"], axis=1)),
    "a title and empty rows": lambda frame: "Samples, by date,,,\n\n" + csv(frame).replace("\n", "\n,,,,\n\n"),
    "an index and words for no data": lambda frame: frame.to_csv(na_rep="#N/A"),
    "joined to itself": lambda frame: csv(frame) * 2,
    "thousands": lambda frame: csv(frame.assign(**{"S2L2A.B08": frame["S2L2A.B08"].map("{:,}".format)})),
    "reflectance in 0-1": lambda frame: csv(
        frame.assign(**{name: frame[name] / 1e4 for name in frame.filter(like="S2")})
    ),
    "a row per modality": lambda frame: csv(pd.concat([frame.iloc[:, :4], frame.iloc[:, [0, 1, 4]]])),
    "a column per date": lambda frame: wide(frame, "{band}_{day:%Y%m%d}"),
    "a column per date, day first": lambda frame: wide(frame, "{day:%d/%m/%Y} {band}"),
    "a row per band": lambda frame: (
        frame.melt(["id", "date"], var_name="band").pivot(index=["id", "band"], columns="date", values="value").to_csv()
    ),
    **{
        form: lambda frame, form=form: csv(frame, date_format=form)
        for form in ("%d.%m.%Y", "%m/%d/%Y %I:%M %p", "%Y%m%d", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT23:30:00-05:00")
    },
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, spelling, seed):
    text = SPELLINGS[spelling](clean(seed).sample(frac=1, random_state=seed))
    (tmp_path / "table.csv").write_text(text, newline="")
    assert content(tmp_path / "table.csv") == expected(clean(seed))


def test_parquet_is_read_in_parts_and_a_dataframe_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr("terraflow.data.tables.frames.CELLS_PER_PART", 10)
    pd.concat([clean(), clean()[:1]]).set_index("id").to_parquet(tmp_path / "table.parquet")
    assert content(tmp_path / "table.parquet") == content(clean().set_index(["id", "date"])) == expected(clean())


@pytest.mark.parametrize(
    ("text", "message", "config", "result"),
    [
        ("id,date,a.b\n1,03/04/2021,5\n", "day-first or month-first", {"date_format": "%d/%m/%Y"}, ("2021-04-03", 5)),
        (
            "id;date;a.b\n1;2021-04-03;1.234\n",
            "row 2: '1.234'.*decimals or thousands",
            {"decimal": ","},
            ("2021-04-03", 1234),
        ),
        ("key,date,x\n1,2021-04-03,5\n", "no column `id`", {"columns": {"key": "id", "x": "a.b"}}, ("2021-04-03", 5)),
    ],
)
def test_what_is_ambiguous_is_refused_until_it_is_stated(tmp_path, text, message, config, result):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        content(tmp_path / "table.csv")
    assert content(tmp_path / "table.csv", table=config) == {(1, result[0], "a", "b"): result[1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"id,date,a.b\n1,2021-04-03,5\n1,2021-04-03,6\n", "rows 2 and 3 have the same id"),
        (b"id,date,a.b\n1,2021-04-03,5\n2,2021-04-31,6\n", "row 3: '2021-04-31' is not a date"),
        (b"id,date,a.b\n1,44197,5\n", "'44197' is not a date"),
        (b"id,date,a.b\n1,2021-04-03,5\n2,2021-04-03,cloud\n", "row 3: 'cloud' in the column a.b"),
        (b"id,date,a.b\n1,2021-04-03,5,5\n", "row 2 has more cells"),
        (b"id,date,a.b\n,2021-04-03,5\n", "row 2 has no id"),
        (b"id,date,a.b,a.b\n1,2021-04-03,5,5\n", "several columns named a.b"),
        (b"id,date,label,a.b\n1,2021-04-03,ma\xefs,5\n", "not UTF-8"),
        (b"id,date,a.b\n1,2021-04-03,5\nTotal,,5\n", "row 3 has a and no date"),
        (b"id,date,a.b\n", "has no rows"),
        (b"", "can't be read"),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "table.csv").write_bytes(text)
    with pytest.raises(UserError, match=message):
        content(tmp_path / "table.csv")


def test_the_first_clear_row_of_a_day_wins():
    times = pd.to_datetime(["2021-04-03 12:00", "2021-04-03 11:00", "2021-04-03 10:00"])
    frame = pd.DataFrame({"id": "007", "date": times, "NDVI": [0.3, 0.2, 0.1], "SCL": [4, 4, 9], "LULC_2021.01.01": 5})
    assert content(frame) == {("007", "2021-04-03", "NDVI", "NDVI"): 0.2}
