"""Tools from LangChain's published packages run as they are."""

import sqlite3
from contextlib import closing

import pytest
from langchain_core.tools import create_retriever_tool
from test_tools import results

from retinue.testing import ScriptedModel, call

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def test_the_sql_toolkit(tmp_path):
    from langchain_community.agent_toolkits import SQLDatabaseToolkit
    from langchain_community.utilities import SQLDatabase

    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("CREATE TABLE teas (name TEXT); INSERT INTO teas VALUES ('Sencha')")
    shop = SQLDatabase.from_uri(f"sqlite:///{tmp_path}/shop.db")
    tools = SQLDatabaseToolkit(db=shop, llm=ScriptedModel(["SELECT 1"])).get_tools()
    turn = [
        call("sql_db_list_tables"),
        call("sql_db_schema", table_names="teas"),
        call("sql_db_query", query="SELECT name FROM teas"),
        call("sql_db_query_checker", query="SELECT 1"),
    ]
    (tables, schema, found, checked), _ = results(tools, turn)
    assert (tables, found, checked) == ("teas", "[('Sencha',)]", "SELECT 1")
    assert "CREATE TABLE teas" in schema


@pytest.mark.parametrize("form", ["content", "content_and_artifact"])
def test_a_retriever(form):
    from langchain_community.retrievers import BM25Retriever

    texts = ["returns take thirty days", "we ship on mondays", "tea is green"]
    retriever = BM25Retriever.from_texts(texts, k=1)
    search = create_retriever_tool(retriever, "handbook", "The handbook.", response_format=form)
    assert results([search], call("handbook", query="returns"))[0] == [texts[0]]


def test_the_file_toolkit(tmp_path):
    from langchain_community.agent_toolkits import FileManagementToolkit

    (tmp_path / "a.txt").write_text("Tea")
    tools = FileManagementToolkit(root_dir=str(tmp_path)).get_tools()
    turn = [call("read_file", file_path="a.txt"), call("list_directory")]
    assert results(tools, turn)[0] == ["Tea", "a.txt"]


def test_the_json_tools():
    from langchain_community.tools.json.tool import JsonGetValueTool, JsonListKeysTool, JsonSpec

    spec = JsonSpec(dict_={"shop": {"city": "Faro"}})
    turn = [
        call("json_spec_list_keys", tool_input='data["shop"]'),
        call("json_spec_get_value", tool_input='data["shop"]["city"]'),
    ]
    tools = [JsonListKeysTool(spec=spec), JsonGetValueTool(spec=spec)]
    assert results(tools, turn)[0] == ["['city']", "Faro"]


def test_the_sleep_tool():
    from langchain_community.tools import SleepTool

    assert results([SleepTool()], call("sleep", sleep_time=0))[0] == ["Agent slept for 0 seconds."]
