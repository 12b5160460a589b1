"""What a request may hold, what is refused, and that no request changes another's answer."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from nettrain import train
from nettrain.errors import InputError
from nettrain.serving import limits
from nettrain.serving.batching import batches
from tests.mixed.listings import save_sound
from tests.serving.clients import (
    RELEASED,
    ROW,
    SHOP,
    as_base64,
    nearly,
    predictions_of,
    question,
    reply_of,
    service_of,
    serving,
    shop_rows,
)


def test_cells_mean_what_they_do_in_json_lines(server, shop):
    lines = [
        '{"id": 123456789012345678901234567890, "price": "$12.50", "stock": null, "day": "", "colour": 1.10}',
        '{"id": 1.50, "price": " 7 ", "stock": "N/A", "day": "1 March 2024", "colour": "RED", "spare": [1]}',
        '{"id": true, "price": NaN, "day": "2024-03-01T10:00:00Z", "colour": "green", "sold": "perhaps"}',
    ]
    Path("rows.jsonl").write_text("\n".join(lines))
    found = predictions_of(server.post(f'{{"rows": [{",".join(lines)}]}}'))
    assert found == nearly(shop.predict("rows.jsonl"))
    assert [row["id"] for row in found] == ["123456789012345678901234567890", "1.50", "true"]


def test_a_number_of_json_is_a_number_whatever_the_models_decimal_mark():
    shop_rows(40).to_csv("rows.csv", sep=";", decimal=",", index=False)
    data = SHOP["data"] | {"train": "rows.csv", "decimal": ","}
    train(SHOP | {"data": data}, out="run", device="cpu")
    with serving("run") as client:
        (expected,) = nearly(client.predict([ROW | {"price": 1.234}]))
        assert client.predict([ROW | {"price": 1.234}, ROW | {"price": "1,234"}]) == [expected] * 2
        assert client.predict([ROW | {"price": "1.234"}]) == nearly(client.predict([ROW | {"price": 1234}]))


def test_a_table_may_be_saved_as_spreadsheets_do(server):
    expected = nearly(server.predict([ROW | {"id": "é"}]))
    text = "id;price;stock;day;colour\r\né;12,5;3;2024-03-01;red\r\n"
    assert predictions_of(server.post(text.encode("utf-8-sig"), kind="text/csv")) == expected
    assert predictions_of(server.post(text.encode("cp1252"), kind="text/csv; charset=cp1252")) == expected
    assert server.post(text.encode("cp1252"), kind="text/csv").status == 400
    assert server.post(text.encode(), kind="text/csv; charset=zlib").status == 415
    assert server.post(gzip.compress(text.encode()), kind="text/csv").status == 415
    body = server.post(f"{text}b;1,5;many;;\r\n".encode(), kind="text/csv").body
    assert (body["row"], body["column"]) == (2, "stock")


def test_options_come_in_the_body_or_the_query(server, shop):
    for threshold, called in ((0, "yes"), (1, "no")):
        assert server.predict([ROW], threshold=threshold) == nearly(shop.predict([ROW], threshold=threshold))
        (row,) = predictions_of(server.post({"rows": [ROW]}, f"/predict?threshold={threshold}"))
        assert row["prediction"] == called
    with serving(shop.path, threshold=0.0) as client:
        assert client.predict([ROW])[0]["prediction"] == "yes"
    found = server.post({"rows": [ROW]}, "/embed?layer=hidden").body["embeddings"]
    np.testing.assert_allclose(found, shop.embed([ROW], layer="hidden"), atol=1e-5)
    assert server.post({"rows": [ROW], "layer": "hiden"}, "/embed").status == 400


def test_a_bad_cell_is_named_by_its_row_and_column(server):
    for column, cell in [
        ("price", "cheap"),
        ("price", 1e39),
        ("price", [1, 2]),
        ("price", {"base64": "AAAA"}),
        ("stock", True),
        ("day", "soon"),
        ("day", 5),
        ("colour", ["red"]),
    ]:
        status, body, _ = server.post({"rows": [ROW, ROW, ROW | {column: cell}]})
        assert (status, body["row"], body["column"]) == (400, 3, column), body
        assert "row 3" in body["error"] and "`data" not in body["error"]
    status, body, _ = server.post({"rows": [{"id": 1, "prize": 1, "stock": 1, "day": "", "colour": ""}]})
    assert (status, body["column"]) == (400, "price") and "Did you mean 'prize'?" in body["error"]


def test_a_bad_body_is_refused(server):
    good = json.dumps({"rows": [ROW]})
    for body in [
        *(b"", b"\xff", good[:-1], "[]", "{}", '{"rows": []}', '{"rows": {}}', '{"rows": [1]}'),
        *('{"rows": [{}]}', '{"rows": [[]]}', '{"rows": [[1], {}]}', '{"rows": [[[1], [1, 2]]]}'),
        good.replace('"a"', '"\\ud800"'),
        good.replace('"id"', '"price"'),
        {"rows": [ROW], "treshold": 0.5},
        {"rows": [ROW], "threshold": 2},
        {"rows": [ROW], "threshold": [0.5]},
    ]:
        reply = server.post(body)
        assert reply.status == 400 and reply.body["error"], body
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x", "text/csv", "image/png"):
        assert server.post(b"--y\r\n", kind=kind).status == server.post(b"", kind=kind).status == 400, kind
    assert [server.send("GET", path).status for path in ("/predict", "/generate", "/health")] == [
        405,
        404,
        200,
    ]


def test_a_request_past_a_limit_gets_413(server, monkeypatch):
    deep = json.loads("[" * 9 + "]" * 9)
    assert len(server.predict([ROW] * limits.ROWS)) == limits.ROWS
    assert server.predict([ROW | {"spare": deep[0]}])
    for body in (
        {"rows": [ROW] * (limits.ROWS + 1)},
        {"rows": [ROW | {"spare": deep}]},
        {"rows": [deep]},
        '{"rows": [' + '{"a":' * 12 + "1" + "}" * 12 + "]}",
        "[" * 100_000,
        {"rows": [ROW | dict.fromkeys(range(1_100))]},
        {"rows": [ROW | dict.fromkeys(range(900)), *[{}] * 9_000]},
        '{"rows": [[' + "0," * (limits.VALUES + 1) + "0]]}",
        b" " * (limits.BODY_BYTES + 1),
    ):
        assert server.post(body).status == 413
    table = ",".join(ROW) + "\n" + "a,1,2,,red\n" * (limits.ROWS + 1)
    assert (
        server.post(table, kind="text/csv").status == server.post("," * 5000, kind="text/csv").status == 413
    )
    # The length alone is enough, before any of the body is sent.
    assert server.post(b"", **{"Content-Length": limits.BODY_BYTES + 1}).status == 413
    monkeypatch.setattr(limits, "ANSWER_VALUES", 20)
    assert server.post({"rows": [ROW] * 10}).status == 413
    monkeypatch.setattr(limits, "BODY_BYTES", 100)
    assert (
        server.send("POST", "/predict", iter([b" " * 101]), {"Content-Type": "application/json"}).status
        == 413
    )


@pytest.mark.parametrize(
    ("kind", "limit", "value", "rows"),
    [
        ("image-folder", "PIXELS", 99, ["a.png"]),
        ("image-folder", "FILES", 2, ["a.png"] * 3),
        ("sound-folder", "SOUND_SECONDS", 3, ["a.wav"] * 2),
        ("sound-folder", "STEPS", 1, ["a.wav"]),
    ],
)
def test_a_small_file_cannot_ask_for_much_work(kind, limit, value, rows, monkeypatch):
    Image.new("RGB", (10, 10)).save("a.png")
    save_sound("a.wav", 300, 2)
    with serving(RELEASED / kind / "finished") as client:
        assert client.predict(rows := list(map(as_base64, rows)))
        monkeypatch.setattr(limits, limit, value)
        assert client.post({"rows": rows}).status == 413


def test_a_body_takes_room_as_it_comes_and_gives_it_back(server, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_BYTES", 200)
    body, kind = json.dumps({"rows": [ROW]}).encode(), {"Content-Type": "application/json"}
    statuses = [
        server.send("POST", "/predict", iter([body, b" " * more]), kind).status for more in (1, 200, 1, 1)
    ]
    assert statuses == [200, 503, 200, 200]


def test_a_body_that_never_comes_is_given_up(server, monkeypatch):
    monkeypatch.setattr(limits, "BODY_SECONDS", 0.01)
    assert server.post(b"{", **{"Content-Length": 50_000}).status == 408


def test_requests_wait_in_one_batch_until_the_queue_is_full(server, monkeypatch):
    service, entered, release, sizes = server.service, threading.Event(), threading.Event(), []
    answer = service.answer

    def slowly(questions):
        sizes.append(len(questions))
        entered.set()
        assert release.wait(30)
        return answer(questions)

    def sent(name):
        connection = server.connect()
        body = json.dumps({"rows": [ROW | {"id": name}]}).encode()
        connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
        return connection

    monkeypatch.setattr(limits, "WAITING_REQUESTS", 5)
    service.answer, service.is_quick = slowly, False
    connections = [sent("a")]
    assert entered.wait(30)
    connections += map(sent, "bcde")
    assert [server.send("GET", "/health").status for _ in connections] == [200] * 5
    refused = server.post({"rows": [ROW]})
    release.set()
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    for name, connection in zip("abcde", connections, strict=True):
        with closing(connection):
            assert predictions_of(reply_of(connection))[0]["id"] == name
    assert sizes == [1, 4] and server.predict([ROW])


def test_clients_at_once_each_get_their_own_answer(server, shop):
    rows = shop_rows(60).to_dict("records")
    bodies = [{"rows": [row | {"day": "soon"} if at % 7 == 0 else row]} for at, row in enumerate(rows)]
    with ThreadPoolExecutor(12) as clients:
        replies = list(clients.map(server.post, bodies))
    for at, (reply, row) in enumerate(zip(replies, nearly(shop.predict(rows)), strict=True)):
        assert reply.body["row"] == 1 if at % 7 == 0 else reply.body == {"predictions": [row]}


def test_a_fault_of_the_server_is_one_requests_500(server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("nettrain.serving.service.predict", None)
        assert server.post({"rows": [ROW]}).status == 500
    assert server.predict([ROW])


CELLS = {
    "id": ["a", 7, 1.0, None],
    "price": [1.234, 7, None, "1,234", "1,5", "1.5", "12%", "nan", 1e39, "x", [1]],
    "stock": [1, 3, "3", "NA", False],
    "day": ["2024-03-01", "13/01/2024", "02/01/2024", "01/13/2024", None, "-"],
    "colour": ["red", 1.1, "1.10", None, "NA"],
}


def test_no_answer_depends_on_the_others_in_its_batch(shop):
    service = service_of(shop.path)
    rows = st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in CELLS.items()})

    def check(requests):
        questions = [question(service, each) for each in requests]
        for batch in batches(questions):
            for at, together in zip(batch, service.answer([questions[at] for at in batch]), strict=True):
                if isinstance(alone := service.answer([questions[at]])[0], Exception):
                    assert isinstance(alone, InputError) and str(together) == str(alone)
                else:
                    assert json.loads(together)["predictions"] == nearly(json.loads(alone)["predictions"])

    check([[ROW | {"day": day}] for day in ("13/01/2024", "02/01/2024")])  # The first proves an order.
    check([[ROW | {"price": price}] for price in ("1,5", "1,234", "1.5")])
    check([[ROW], [{name: cell for name, cell in ROW.items() if name != "price"}]])
    settings(max_examples=40)(
        given(st.lists(st.lists(rows, min_size=1, max_size=2), min_size=6, max_size=9))(check)
    )()
