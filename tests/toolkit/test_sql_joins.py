"""Keys that are guessed from names, the way between tables, and queries that misuse ids."""

import pytest
from test_sql import brief, create, query

from retinue.core.errors import Mistake

SCHOOL = """
CREATE TABLE pupil (pid INT, name TEXT, hid INT);
CREATE TABLE house (hid INT, name TEXT);
CREATE TABLE course (cid INT, name TEXT, credit_points INT);
CREATE TABLE takes (pid INT, cid INT);
CREATE TABLE room (number INT, floor INT);
INSERT INTO pupil VALUES (1, 'Ada', 7), (2, 'Ben', 7);
INSERT INTO course VALUES (1, 'Latin', 5), (2, 'Art', 3);
INSERT INTO takes VALUES (1, 2);
"""
WAY = "FROM pupil JOIN takes ON takes.pid = pupil.pid JOIN course ON takes.cid = course.cid"


@pytest.fixture
def school(tmp_path):
    return create(tmp_path / "school.db", SCHOOL)


@pytest.mark.parametrize(
    ("parent", "column", "linked"),
    [
        ("customers (id)", "customer_id", True),
        ("customers (id)", "billing_customer_id", True),
        ("customers (customerid)", "customerid", True),
        ("customers (cust_id)", "cust_id", True),
        ("customers (cid)", "cid", True),
        ("customers (id, cid)", "cid", False),
        ("payments (paid)", "paid", False),
        ("orders (id)", "border_id", False),
    ],
)
async def test_a_key_is_guessed_only_from_a_plain_name(tmp_path, parent, column, linked):
    file = create(tmp_path / "a.db", f"CREATE TABLE {parent}; CREATE TABLE visits ({column});")
    assert (f"visits ({column} REFERENCES" in await brief("", file)) == linked


async def test_the_briefing_repeats_what_the_request_mentions_and_how_it_joins(school):
    briefing = await brief("How many credits does each pupil have?", school)
    assert briefing.partition("may need others:\n")[2].splitlines() == [
        "CREATE TABLE pupil (pid KEY, name TEXT, hid REFERENCES house);",
        "CREATE TABLE takes (pid REFERENCES pupil, cid REFERENCES course);",
        "CREATE TABLE course (cid KEY, name TEXT, credit_points NUMBER);",
        "Columns that it mentions: course.credit_points",
        f"If it needs a join: {WAY}",
    ]


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        (
            "SELECT c.name FROM pupil p JOIN course AS c ON p.hid = c.cid",
            f"p.hid = c.cid compares an id of house with an id of course. .*{WAY}",
        ),
        ('SELECT 1 FROM takes, "course" WHERE takes.pid = "course".cid', "an id of pupil with"),
        ("SELECT SUM(cid) FROM takes", r"SUM\(cid\) adds up ids"),
        ("SELECT name, credit_points FROM pupil", WAY),
        ("SELECT pid FROM pupil, takes", "write pupil.pid or takes.pid"),
    ],
)
async def test_a_misuse_of_keys_is_explained(school, sql, advice):
    with pytest.raises(Mistake, match=advice):
        await query(sql, school)


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT COUNT(*) {WAY}",
        "SELECT COUNT(*) FROM takes a JOIN takes b ON a.cid = b.cid",
        "SELECT COUNT(*) FROM takes t JOIN course c ON t.pid = (c.cid)",
        "SELECT COUNT(*) FROM takes t JOIN (SELECT 1 AS cid) course ON t.pid = course.cid",
        "SELECT SUM(credit_points) - 7 FROM course",
    ],
)
async def test_other_queries_run(school, sql):
    assert (await query(sql, school)).endswith("\n1")


async def test_tables_without_keys_join_by_the_column_that_they_share(tmp_path):
    script = "CREATE TABLE shop (name, town); CREATE TABLE map (name, town, county);"
    with pytest.raises(Mistake, match=r"FROM shop JOIN map ON shop\.town = map\.town"):
        await query("SELECT county FROM shop", create(tmp_path / "a.db", script))


async def test_a_value_sought_in_the_wrong_table_is_pointed_out(school):
    result = await query(f"SELECT COUNT(*) {WAY} WHERE course.name = 'Ada'", school)
    assert result.endswith("['Ada' is no name of course, but one of pupil.]")


async def test_a_request_that_gives_only_a_value_is_shown_the_tables_that_belong_to_it(school):
    school = create(school, "INSERT INTO house VALUES (7, 'Oak');")
    briefing = await brief("How many children are in Oak?", school)
    assert "If it needs a join: FROM house JOIN pupil ON pupil.hid = house.hid" in briefing


async def test_finding_nothing_because_of_a_values_case_is_a_mistake(school):
    with pytest.raises(Mistake, match="'ada' is spelled 'Ada' in name"):
        await query("SELECT COUNT(*) FROM pupil WHERE name = 'ada'", school)


async def test_a_case_that_makes_no_difference_is_no_mistake(school):
    sql = "SELECT COUNT(*) FROM pupil WHERE name = 'ada' COLLATE NOCASE AND hid = 1"
    assert (await query(sql, school)).endswith("\n0")


@pytest.mark.parametrize("columns", ["(tenant, id)", ""])
async def test_a_key_of_two_columns_joins_by_both(tmp_path, columns):
    shop = create(
        tmp_path / "shop.db",
        "CREATE TABLE customers (id INT, tenant INT, name TEXT, PRIMARY KEY (tenant, id));"
        "CREATE TABLE orders (cust INT, tenant INT, total INT,"
        f" FOREIGN KEY (tenant, cust) REFERENCES customers {columns});",
    )
    condition = "orders.cust = customers.id AND orders.tenant = customers.tenant"
    assert condition in await brief("The orders of each customer", shop)
    assert "No rows" in await query(f"SELECT name FROM customers JOIN orders ON {condition}", shop)
